// Plots the app's figures with uPlot, which draws on a canvas and is given no text of the user's.

import {$, el, show} from './dom.js';
import {amount, bytes, duration, rate, timeOfDay} from './format.js';
import {History} from './history.js';
import uPlot from './lib/uPlot.esm.js';

const height = 104;
const decimal = [0.001, 0.01, 0.1, 1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11].flatMap(n => [n, 2 * n, 5 * n]);
const counts = decimal.filter(n => n >= 1);
const times = [...decimal.filter(n => n <= 20), 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, ...counts.map(days => days * 86400)];
const sizes = Array.from({length: 32}, (_, i) => 2 ** (10 + i));

// A figure's ticks are the round steps of its axis.
const figures = [
  {title: 'Records', lines: ['in', 'out'], format: rate, tick: amount, ticks: counts, aside: app => app.droppedRate > 0 && `${rate(app.droppedRate)} dropped`},
  {title: 'Lag', lines: ['lag'], format: amount, ticks: counts},
  {title: 'Watermark delay', lines: ['watermarkDelay'], format: duration, ticks: times},
  {title: 'Commit time', lines: ['commit'], format: duration, ticks: times, aside: app => app.latency != null && `latency ${duration(app.latency)}`},
  {title: 'Memory', lines: ['memory'], format: bytes, ticks: sizes},
];

// The canvas reads its colours at each drawing, so it follows the theme.
const colour = (name, alpha = '') => () => getComputedStyle(document.body).getPropertyValue(name) + alpha;
const lineColours = ['--flow', '--store'];

let history, last, points = [];
// picked is the time under the pointer or chosen by the arrow keys, or null for now.
let picked = null;

function options({lines, format, tick = format, ticks}) {
  const axis = {stroke: colour('--muted'), font: '11px system-ui, sans-serif', ticks: {show: false}, gap: 4};
  const roundUp = most => 2 * (ticks.find(step => 2 * step >= most) ?? most);
  return {
    width: 200, height, ms: 1, padding: [8, 16, 0, 0], legend: {show: false},
    tzDate: time => uPlot.tzDate(new Date(time), 'Etc/UTC'),
    cursor: {y: false, drag: {x: false}, sync: {key: 'plots'}},
    scales: {
      x: {range: (_, from, to) => [Math.min(from, to - 60_000), to]},
      y: {range: (_, least, most) => [0, roundUp(most ?? 0)]},
    },
    axes: [
      {...axis, size: 20, space: 56, grid: {show: false}, incrs: [1, 2, 5, 10, 15, 20, 30].map(minutes => minutes * 60_000),
        values: (_, splits) => splits.map(time => timeOfDay(time).slice(0, 5))},
      {...axis, size: 54, grid: {stroke: colour('--line'), width: 1},
        splits: (_, index, least, most) => [0, most / 2, most], values: (_, splits) => splits.map(n => n ? tick(n) : '0')},
    ],
    series: [{}, ...lines.map((_, i) => ({stroke: colour(lineColours[i]), fill: colour(lineColours[i], '1c'), width: 1.5, points: {show: false}}))],
    hooks: {setCursor: [plot => {
      picked = points[plot.cursor.idx]?.time ?? null;
      showValues();
    }]},
  };
}

const plots = figures.map(figure => {
  const caption = el('figcaption', {}), frame = el('div', {class: 'frame'});
  $('plots').append(el('figure', {}, caption, frame));
  const plot = new uPlot(options(figure), [[], ...figure.lines.map(() => [])], frame);
  new ResizeObserver(() => plot.setSize({width: frame.clientWidth, height})).observe(frame);
  return {...figure, caption, plot};
});

function showValues() {
  if (!last) return;
  const point = points.find(({time}) => time === picked) ?? points.at(-1);
  show($('plot-time'), `at ${timeOfDay(point.time)} UTC`);
  for (const {title, lines, format, aside, caption} of plots) {
    show(caption, el('span', {class: 'muted'}, title, el('small', {}, point === points.at(-1) && aside?.(last))),
      el('b', {}, lines.map(line => el('span', {class: lines.length > 1 && line},
        point[line] == null ? '–' : format(point[line]), lines.length > 1 && el('small', {}, ` ${line} `)))));
  }
}

function draw() {
  if (!last) return;
  const {time, inRate, outRate, lag, watermarkDelay, commitTime, memory} = last;
  points = history.upTo({time, in: inRate, out: outRate, lag, watermarkDelay, commit: commitTime, memory}, Number($('range').value));
  for (const {lines, plot} of plots) plot.setData(['time', ...lines].map(name => points.map(point => point[name] ?? null)));
  showValues();
}

function moveCursor(to) {
  for (const {plot} of plots) plot.setCursor({left: to ? plot.valToPos(to.time, 'x') : -10, top: to ? 10 : -10});
}

Object.assign($('plots'), {tabIndex: 0, role: 'group', ariaLabel: 'Plots. The left and right arrows move through time.'});
$('plots').onblur = () => moveCursor(null);
$('plots').onkeydown = event => {
  const direction = {ArrowLeft: -1, ArrowRight: 1}[event.key];
  if (!direction || !last) return;
  event.preventDefault();
  const from = picked === null ? points.length - 1 : points.findIndex(({time}) => time >= picked);
  moveCursor(points[Math.max(0, from + direction * Math.ceil(points.length / plots[0].plot.over.clientWidth))]);
};
$('range').onchange = draw;
matchMedia('(prefers-color-scheme: dark)').onchange = draw;

export function resetPlots() {
  [history, last, picked] = [new History(), null, null];
}

export function showPlots(app) {
  last = app;
  draw();
  history.update().then(changed => changed && draw(), () => { /* The poll tells of an instance that is gone. */ });
}
