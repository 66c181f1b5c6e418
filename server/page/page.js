// Shows status.json, which is a tryst.v1.ClusterStatus, and fetches it again every two seconds.
import {curve, timelineChart} from './charts.js';
import {badge, bytes, code, count, duration, faint, html, plural, rounded, table, taskName} from './parts.js';

const REFRESH_MILLISECONDS = 2000;
const FETCH_TIMEOUT_MILLISECONDS = 10000;
const SHORTEST_WAIT_SECONDS = 0.1;  // A healthy step has dozens of shorter ones.
const LONG_WAIT_SECONDS = 5;
const TONES = {
  SERVING: 'good',
  SUCCEEDED: 'good',
  RUNNING: 'busy',
  STOPPING: 'warn',
  UNREACHABLE: 'bad',
  FAILED: 'bad'
};

const element = (id) => document.getElementById(id);
const state = (name) => badge(name, TONES[name] ?? 'faint');
const sum = (items, field) => items.reduce((total, item) => total + Number(item[field]), 0);
const waited = (seconds) => html('span', seconds < LONG_WAIT_SECONDS ? '' : 'warn', duration(seconds));

function taskRow(task) {
  const start = [html('strong', '', taskName(task.name)), code(task.address), state(task.health)];
  if (task.problem) return [...start, html('span', 'bad', task.problem)];
  if (task.protocol !== 'tryst') return [...start, [task.protocol, faint(' (a stock server tells no more)')]];
  const bothWays = (peers) => `${bytes(sum(peers, 'sent_bytes'))} / ${bytes(sum(peers, 'received_bytes'))}`;
  const describe = (peer) => `${peer.address || 'master'} (${peer.protocol}): ${bothWays([peer])}`;
  const traffic = html('span', '', bothWays(task.peer));
  traffic.title = task.peer.map(describe).join('\n');
  return [
    ...start,
    task.protocol,
    duration(task.uptime_seconds),
    [bytes(task.memory_bytes), faint(` of ${bytes(task.memory_limit_bytes)}`)],
    bytes(task.resident_bytes),
    traffic,
    count(task.task_steps),
    count(task.sessions),
    [count(task.steps), task.failed_steps && html('span', 'bad', ` (${count(task.failed_steps)} failed)`)],
  ];
}

function showTasks(status) {
  const columns = {Task: 'whole', Address: 'whole', Health: '', Protocol: ''};
  for (const name of ['Up', 'Tensors', 'Resident', 'Sent / received', 'Steps run', 'Sessions', 'Steps driven']) {
    columns[name] = 'number';
  }
  return table(columns, status.task.map(taskRow));
}

function peerRow(task, peer) {
  return [taskName(task.name), code(peer.address), peer.protocol, bytes(peer.sent_bytes), bytes(peer.received_bytes)];
}

// Sessions may bring clusters of their own.
function showOtherPeers(status) {
  const isOutside = ({address}) => address && !status.task.some((task) => task.address === address);
  const rows = status.task.flatMap((task) => task.peer.filter(isOutside).map((peer) => peerRow(task, peer)));
  const columns = {'Of task': '', 'Address': '', 'Protocol': '', 'Sent': 'number', 'Received': 'number'};
  return rows.length && table(columns, rows);
}

function reportBlock(report) {
  return report.step &&
      [html('p', 'row', faint(report.name), html('strong', '', rounded(report.value, 4))), curve(report)];
}

function jobCard(job) {
  const isOpen = job.steps < 0;  // It runs until its input ends.
  const done = html('div', '');
  done.style.width = `${job.state === 'SUCCEEDED' ? 100 : isOpen ? 0 : 100 * job.step / (job.steps || 1)}%`;
  const pace = job.state === 'RUNNING' && job.steps_per_second ?
      `${count(rounded(job.steps_per_second))}/s${isOpen ? '' : `, ${duration(job.seconds_left)} left`}` :
                                                           job.end_time && job.start_time && `took ${duration(job.end_time - job.start_time)}`;
  return html(
      'article', 'job',
      html('p', 'row', html('strong', '', job.name), faint(code(job.id)), html('span', 'end', state(job.state))),
      html('div', `bar ${TONES[job.state] ?? 'faint'}`, done),
      html(
          'p', 'row', `step ${count(job.step)}${isOpen ? '' : ` of ${count(job.steps)}`}`,
          html('span', 'end faint', pace)),
      job.restarts &&
          html('p', 'warn', `${plural(job.restarts, 'restart')}, last from step ${count(job.resumed_step)}`),
      job.error && html('p', 'bad', job.error), job.report.map(reportBlock));
}

function showJobs(status) {
  return status.job.length ? html('div', 'cards', status.job.map(jobCard)) : faint('No job has been submitted here.');
}

function waitRow([task, wait]) {
  let awaited = faint('its kernel');
  if (wait.sender) awaited = [code(wait.tensor), faint(' from '), taskName(wait.sender)];
  if (wait.receiver) awaited = [taskName(wait.receiver), faint(' to take '), code(wait.tensor)];
  return [taskName(task.name), [code(wait.node), faint(` ${wait.op}`)], awaited, waited(wait.seconds)];
}

// A step's master and each of its tasks know a part of it.
function gatherSteps(status) {
  const steps = new Map();
  const find = (id) => steps.get(id) ?? steps.set(id, {step: id, waits: []}).get(id);
  for (const task of status.task) {
    for (const step of task.live_step) Object.assign(find(step.step), step);
    for (const wait of task.wait) {
      if (wait.seconds >= SHORTEST_WAIT_SECONDS) find(wait.step).waits.push([task, wait]);
    }
  }
  return [...steps.values()].sort((a, b) => (b.seconds ?? 0) - (a.seconds ?? 0));
}

function stepTitle(step, ...rest) {
  return html(
      'p', 'row', step.session && html('strong', '', step.session), step.runs && code(step.runs),
      faint(`step ${step.step}`), html('span', 'end', rest));
}

function stepBlock(step) {
  const waits = step.waits.sort(([, a], [, b]) => !!a.tensor - !!b.tensor || b.seconds - a.seconds);
  return html(
      'div', 'step', stepTitle(step, step.awaits && [faint(`awaits ${step.awaits} · `), waited(step.seconds)]),
      waits.length && table({'Task': '', 'Node': '', 'Waits for': '', 'For': 'number'}, waits.map(waitRow)));
}

function showSteps(status) {
  const steps = gatherSteps(status);
  const unlisted = sum(status.task, 'unlisted');
  return html(
      'div', '', steps.length ? steps.map(stepBlock) : faint('No step is running.'),
      unlisted && html('p', 'faint', `${count(unlisted)} more entries are not listed.`));
}

function showTimeline({timeline}) {
  if (!timeline) return faint('No step has been traced yet. The next one will be.');
  const time = new Date(timeline.time * 1000).toLocaleTimeString();
  const note = `${timeline.is_cut ? 'the first ' : ''}${duration(timeline.micros / 1e6)}, at ${time}`;
  return html('div', '', stepTitle(timeline, faint(note)), timelineChart(timeline));
}

function parkedRow(task, entry) {
  const what = entry.is_receive ? 'a receive' : `a tensor of ${bytes(entry.bytes)}`;
  return [taskName(task.name), code(entry.key), what, waited(entry.seconds)];
}

function showParked(status) {
  const rows = status.task.flatMap((task) => task.parked.map((entry) => parkedRow(task, entry)));
  return rows.length && table({Task: 'whole', Key: '', Parked: '', For: 'number'}, rows);
}

function show(status) {
  const serving = status.task.filter((task) => task.health === 'SERVING').length;
  const running = status.job.filter((job) => job.state === 'RUNNING').length;
  document.title = `Tryst: ${taskName(status.task[0].name)}`;
  element('summary').textContent =
      `${serving} of ${status.task.length} serving · ${plural(running, 'job')} running · ` +
      plural(gatherSteps(status).length, 'live step');
  const sections = {
    tasks: showTasks,
    peers: showOtherPeers,
    jobs: showJobs,
    steps: showSteps,
    timeline: showTimeline,
    parked: showParked
  };
  for (const [id, build] of Object.entries(sections)) {
    const content = build(status);
    element(id).replaceChildren(content || '');
    element(id).parentElement.hidden = !content;
  }
}

let isPaused = false;

element('pause').addEventListener('click', ({target}) => {
  isPaused = !isPaused;
  target.ariaPressed = isPaused;
  target.textContent = isPaused ? 'Resume' : 'Pause';
});

async function refresh() {
  try {
    const response = await fetch('status.json', {signal: AbortSignal.timeout(FETCH_TIMEOUT_MILLISECONDS)});
    if (!response.ok) throw new Error(await response.text());
    const status = await response.json();
    if (!isPaused) show(status);
    element('offline').hidden = true;
  } catch (error) {
    element('offline').textContent = `The server does not answer, so this may be out of date. (${error.message})`;
    element('offline').hidden = false;
  }
}

async function keepRefreshing() {
  if (!isPaused && !document.hidden) await refresh();
  setTimeout(keepRefreshing, REFRESH_MILLISECONDS);
}

keepRefreshing();
