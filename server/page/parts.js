// What the sections of the page are made of. Strings only ever become text nodes, so a name cannot be markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat(Infinity)) {
    if (child) node.append(child);
  }
  return node;
}

export function html(tag, className, ...children) {
  return fill(document.createElement(tag), className ? {class: className} : {}, children);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

export const faint = (...children) => html('span', 'faint', children);
export const code = (text) => html('code', '', text);
export const badge = (text, tone) => html('span', `badge ${tone}`, text.toLowerCase());

// `columns` maps each heading to the class of its cells. The last cell of a short row spans the rest.
export function table(columns, rows) {
  const classes = Object.values(columns);
  const heading = html('tr', '', Object.keys(columns).map((name, i) => html('th', classes[i], name)));
  const makeRow = (cells) => {
    const isShort = cells.length < classes.length;
    const row =
        html('tr', '', cells.map((cell, i) => html('td', isShort && i === cells.length - 1 ? '' : classes[i], cell)));
    row.lastChild.colSpan = classes.length - cells.length + 1;
    return row;
  };
  return html('table', '', heading, rows.map(makeRow));
}

export const count = (value) => Number(value).toLocaleString('en-US');
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? '' : 's'}`;
export const rounded = (value, digits = 3) => String(Number(Number(value).toPrecision(digits)));
export const taskName = (name) => name.replace(/^\/job:(.*)\/replica:0\/task:/, '$1:');

function scaled(value, units) {
  const [size, unit] = units.findLast(([size]) => value >= size) ?? units[0];
  return `${rounded(value / size)} ${unit}`;
}

export const bytes = (value) => scaled(value, ['B', 'KiB', 'MiB', 'GiB', 'TiB'].map((unit, i) => [1024 ** i, unit]));
export const duration = (seconds) =>
    scaled(seconds, [[1e-6, 'µs'], [1e-3, 'ms'], [1, 's'], [60, 'min'], [3600, 'h'], [86400, 'd']]);
