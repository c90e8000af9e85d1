// Polls the monitor, and fills the page.

import {startBrowser} from './browser.js';
import {$, amount, api, duration, el, instant, note, show, svg, table} from './dom.js';
import {drawGraph} from './graph.js';

const interval = 1000;
const smoothing = 3; // samples that a rate spans
const kept = 60;

const pause = millis => new Promise(resolve => setTimeout(resolve, millis));

function spark(values) {
  const most = Math.max(...values, 1e-9) * 1.15, step = 100 / Math.max(1, values.length - 1);
  const points = values.map((v, i) => `${(i * step).toFixed(1)},${(28 - 26 * v / most).toFixed(1)}`).join(' ');
  return svg('svg', {viewBox: '0 0 100 30', preserveAspectRatio: 'none', 'aria-hidden': 'true'},
    values.length > 1 && [svg('polygon', {points: `0,30 ${points} 100,30`}), svg('polyline', {points})]);
}

const rate = read => (now, then) => (read(now) - read(then)) / ((now.time - then.time) / 1000);
const mean = name => (now, then) => (now[name].seconds - then[name].seconds) / (now[name].count - then[name].count);

const tiles = [
  ['Records in', rate(s => s.in), v => amount(v) + '/s'],
  ['Records out', rate(s => s.out), v => amount(v) + '/s'],
  ['Dropped', rate(s => s.nodes.reduce((n, node) => n + node.dropped, 0)), v => amount(v) + '/s'],
  ['Lag', s => s.lag, amount],
  ['End-to-end latency', mean('latency'), duration],
  ['Commit time', mean('commits'), duration],
];

function showTiles(samples) {
  show($('tiles'), tiles.map(([title, measure, format]) => {
    const values = samples.map((now, i) => measure(now, samples[Math.max(0, i - smoothing)]));
    return el('div', {class: 'tile'}, el('span', {class: 'muted'}, title),
      el('b', {}, isFinite(values.at(-1)) ? format(values.at(-1)) : '–'), spark(values.filter(isFinite)));
  }));
}

function showStatus(s, about) {
  const phase = s.paused && s.phase === 'running' ? 'paused' : s.phase;
  show($('phase'), phase);
  $('phase').className = 'pill ' + phase;
  show($('facts'), `${about.guarantee} · rebalances ${s.rebalances} · recoveries ${s.recoveries}`);
  show($('findings'), (s.findings ?? []).map(f => el('li', {class: f.level}, el('b', {}, f.title), el('span', {}, f.detail))));
  show($('restores'), (s.restores ?? []).map(r => el('label', {class: 'restore'},
    el('span', {}, `Restoring ${r.store}, partition ${r.partition}`),
    el('progress', {max: r.total || 1, value: r.total ? r.done : 1}),
    el('span', {class: 'muted'}, `${amount(r.done)} of ${amount(r.total)}`))));
  show($('errors'), !s.errors ? note('None.') :
    s.errors.map(e => el('p', {class: 'error'}, el('time', {class: 'muted'}, instant(e.time)), el('code', {}, e.text))));
}

function showInstances(instances) {
  show($('instances'), instances.map(i => el('div', {class: 'instance'},
    el('div', {title: i.process}, el('b', {}, i.endpoint || i.process.slice(0, 8) || 'not started'), ' ',
      el('span', {class: 'muted'}, [i.self && 'this instance', i.phase].filter(Boolean).join(', '))),
    i.problem && el('div', {class: 'problem'}, i.problem),
    el('div', {class: 'tasks'}, !i.tasks ? note('No task.') : i.tasks.map(t => el('span', {class: 'task ' + t.role, title: `${t.role} task`},
      el('b', {}, t.id), t.role === 'active' ? ' ' : ` ${t.role} `, t.lag < 0 ? '?' : amount(t.lag)))))));
}

function startSettings(settings) {
  const clients = Object.keys(settings).sort((a, b) => (b === 'streams') - (a === 'streams'));
  $('client').append(...clients.map(client => el('option', {}, client)));
  const draw = () => show($('settings'), table(['Key', 'Value', 'From'], Object.entries(settings[$('client').value])
    .filter(([key]) => key.includes($('setting').value.trim()))
    .map(([key, {value, origin}]) => [key, el('code', {}, value), el('span', {class: origin === 'default' ? 'muted' : 'given'}, origin)])));
  $('setting-filter').oninput = draw;
  $('setting-filter').onsubmit = event => event.preventDefault();
  draw();
}

// poll calls f for ever, but not while the tab is hidden.
async function poll(f, failed) {
  for (;; await pause(interval)) {
    if (!document.hidden) await f().catch(failed);
  }
}

function lost(error) {
  document.body.classList.add('lost');
  $('phase').className = 'pill failed';
  show($('phase'), 'no answer');
  show($('facts'), `These figures are old: ${error.message}`);
}

let about;
while (!(about = await api('about').catch(lost))) await pause(interval);
about.nodes ??= [];
document.title = about.app + ' · Freshet';
show($('app'), about.app);
startSettings(about.settings);
const updateGraph = drawGraph($('graph'), about), updateBrowser = startBrowser(about);

let samples = [];
poll(async () => {
  const now = await api('status'), last = samples.at(-1);
  if (now.nodes.length !== about.nodes.length) location.reload(); // Another release has taken over the address.
  // After a restart, or behind a load balancer, the totals are not those of the last sample.
  if (last && (now.process !== last.process || now.in < last.in)) samples = [];
  samples = [...samples.slice(1 - kept), now];
  const then = samples[Math.max(0, samples.length - 1 - smoothing)];
  document.body.classList.remove('lost');
  showStatus(now, about);
  showTiles(samples);
  updateGraph(now.nodes, then === now ? null : now.nodes.map((_, id) => rate(s => s.nodes[id].records)(now, then)));
  updateBrowser(now.unlocked);
}, lost);
poll(async () => showInstances(await api('instances')), error => show($('instances'), el('p', {class: 'problem'}, error.message)));
