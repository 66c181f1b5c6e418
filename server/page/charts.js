import {bytes, count, duration, rounded, svg, taskName} from './parts.js';

// A job's history of one scalar. Values that are not finite come as strings, and are left out.
export function curve(report) {
  const [width, height, left, top, bottom] = [360, 112, 46, 8, 94];
  const points =
      report.history_step.map((step, i) => [step, report.history_value[i]]).filter(([,
                                                                                     value]) => Number.isFinite(value));
  if (points.length < 2) return null;
  const values = points.map(([, value]) => value);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const [first, last] = [points[0][0], points.at(-1)[0]];
  const x = (step) => left + (step - first) / (last - first || 1) * (width - left);
  const y = (value) => bottom - (high > low ? (value - low) / (high - low) : 0.5) * (bottom - top);
  const line = points.map(([step, value]) => `${x(step).toFixed(1)},${y(value).toFixed(1)}`).join(' ');
  const level = (value) => {
    const text = Math.abs(Math.log10(Math.abs(value || 1))) < 3 ? rounded(value) : value.toExponential(0);
    const line = svg('line', {class: 'grid', x1: left, x2: width, y1: y(value), y2: y(value)});
    return [line, svg('text', {'x': left - 6, 'y': y(value) + 4, 'text-anchor': 'end'}, text)];
  };
  return svg(
      'svg', {'viewBox': `0 0 ${width} ${height}`, 'role': 'img', 'aria-label': `${report.name} by step`},
      [...new Set([low, high])].map(level),
      svg('polygon', {class: 'area', points: `${left},${bottom} ${line} ${width},${bottom}`}),
      svg('polyline', {class: 'curve', points: line}), svg('text', {x: left, y: height - 3}, `step ${count(first)}`),
      svg('text', {'x': width, 'y': height - 3, 'text-anchor': 'end'}, count(last)));
}

const WIDTH = 1160;
const LEFT = 200;
const AXIS_HEIGHT = 20;
const STREAM_HEIGHT = 20;
const WAITING_HEIGHT = 26;  // For all of a task's waiting lanes together.
const TASK_GAP = 10;

function colorOf(op) {
  const hash = [...op].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 3607, 0);
  return `hsl(${hash * 137 % 360} 52% 44%)`;
}

function drawSpan(span, x, top, height, isWaiting) {
  const start = x(span.start_micros);
  const width = Math.max(x(span.start_micros + span.micros) - start, 1);
  const facts = [
    `${span.node} (${span.op})`,
    `${isWaiting ? 'waited' : 'ran'} ${duration(span.micros / 1e6)}`,
    `started ${duration(span.delay_micros / 1e6)} after it was ready`,
    `gave ${bytes(span.output_bytes)}`,
  ];
  const box = {class: isWaiting ? 'span waiting' : 'span', x: start, y: top, width, height, rx: 1.5};
  const room = Math.floor((width - 6) / 7.2);
  return [
    svg('rect', {...box, fill: colorOf(span.op)}, svg('title', {}, facts.join('\n'))),
    !isWaiting && room >= 4 && svg('text', {class: 'span-name', x: start + 4, y: top + 13}, span.op.slice(0, room)),
  ];
}

function drawAxis(micros, x, height) {
  const power = 10 ** Math.floor(Math.log10(micros / 8));
  const interval = [1, 2, 5, 10].find((factor) => micros / (factor * power) <= 8) * power;
  const marks = [];
  for (let time = 0; time < micros * 0.95; time += interval) {
    marks.push(svg('line', {class: 'grid', x1: x(time), x2: x(time), y1: 2, y2: height}));
    marks.push(svg('text', {x: x(time) + 4, y: 11}, time ? duration(time / 1e6) : '0'));
  }
  return marks;
}

// A row for each stream of each task, and a line from each send to the end of its receive.
export function timelineChart(timeline) {
  const micros = Math.max(timeline.micros, 1);
  const x = (time) => LEFT + time / micros * (WIDTH - LEFT - 2);
  const shapes = [];
  const [sends, receives] = [new Map(), new Map()];
  let top = AXIS_HEIGHT;
  const drawLane = (lane, height) => {
    for (const span of lane.span) {
      shapes.push(drawSpan(span, x, top, height * 0.9, lane.stream === 'waiting'));
      const end = [x(span.start_micros + span.micros), top + height / 2];
      if (span.transfer !== '0') (span.op === '_Recv' ? receives : sends).set(span.transfer, end);
    }
    top += height;
  };
  const label = (text) => shapes.push(svg('text', {'x': LEFT - 8, 'y': top + 13, 'text-anchor': 'end'}, text));
  for (const task of new Set(timeline.lane.map((lane) => lane.task))) {
    shapes.push(svg('line', {class: 'grid', x1: 0, x2: WIDTH, y1: top - TASK_GAP / 2, y2: top - TASK_GAP / 2}));
    shapes.push(svg('text', {class: 'task', x: 0, y: top + 13}, taskName(task)));
    const lanes = timeline.lane.filter((lane) => lane.task === task);
    const waiting = lanes.filter((lane) => lane.stream === 'waiting');
    for (const lane of lanes.filter((lane) => lane.stream !== 'waiting')) {
      label(lane.stream);
      drawLane(lane, STREAM_HEIGHT);
    }
    if (waiting.length) label('waiting');
    for (const lane of waiting) drawLane(lane, Math.min(WAITING_HEIGHT / waiting.length, STREAM_HEIGHT));
    top += TASK_GAP;
  }
  const arrows = [...receives].filter(([transfer]) => sends.has(transfer)).map(([transfer, [x2, y2]]) => {
    const [x1, y1] = sends.get(transfer);
    return svg('line', {class: 'arrow', x1, y1, x2, y2});
  });
  return svg('svg', {class: 'timeline', viewBox: `0 0 ${WIDTH} ${top}`}, drawAxis(micros, x, top), shapes, arrows);
}
