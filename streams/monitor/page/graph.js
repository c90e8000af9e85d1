// Draws the topology: a card for each chain, in which records flow downwards, and a line for each link.

import {$, breakable, el, show, svg} from './dom.js';
import {percent, rate} from './format.js';
import {arrange, place} from './layout.js';
import {badges, delay} from './measures.js';
import {frame, zoomToRead} from './viewport.js';

// Of more stores than this, a step shows only the count.
const fewStores = 2;
// Watermarks that are fewer milliseconds apart count as one.
const sameWatermark = 1000;
const scrollbar = 16;

let topology, picture, width;

function drawStep(step) {
  const {stores, id} = step.nodes[0], names = stores.length > fewStores ? [`${stores.length} stores`] : stores;
  const rate = el('span', {class: 'rate'}), marks = el('span', {class: 'marks'});
  const button = el('button', {class: 'step ' + step.shape, 'data-node': String(id), tabindex: '-1'},
    el('b', {}, breakable(step.title)), el('span', {class: 'kind'}, el('span', {}, breakable(step.kind)), rate),
    names.map(name => el('span', {class: 'store'}, breakable(name))), marks);
  step.drawn = {button, rate, marks};
  return button;
}

function position() {
  if (!picture.offsetParent) return; // It is hidden, so it has no sizes.
  for (const chain of topology.chains) chain.height = chain.card.offsetHeight;
  const height = place(topology);
  for (const {card, y} of topology.chains) card.style.top = y + 'px';
  for (const {line, path} of topology.links) line.setAttribute('d', path);
  frame(picture, width, height);
}

const sizes = new ResizeObserver(() => requestAnimationFrame(position));

export function drawGraph(given) {
  topology = given;
  width = arrange(topology, $('topology').querySelector('.heading').clientWidth - scrollbar);
  sizes.disconnect();
  for (const chain of topology.chains) {
    chain.card = el('div', {class: 'chain'}, chain.steps.map(drawStep));
    Object.assign(chain.card.style, {left: chain.x - chain.width / 2 + 'px', width: chain.width + 'px'});
    sizes.observe(chain.card);
  }
  for (const link of topology.links) link.line = svg('path', {class: 'edge ' + link.kind, 'marker-end': 'url(#arrow)'});
  const arrow = svg('marker', {id: 'arrow', viewBox: '0 0 8 8', refX: 7, refY: 4, markerWidth: 8, markerHeight: 8, markerUnits: 'userSpaceOnUse', orient: 'auto'},
    svg('path', {d: 'M0 0L8 4L0 8z'}));
  picture = el('div', {class: 'picture'}, svg('svg', {'aria-hidden': 'true'}, arrow, topology.links.map(link => link.line)), topology.chains.map(chain => chain.card));
  $('graph').replaceChildren(el('div', {class: 'sheet'}, picture));
  position();
  const first = topology.chains.toSorted((a, b) => a.y - b.y || a.x - b.x)[0]?.steps[0];
  if (first) first.drawn.button.tabIndex = 0;
  $('graph').scrollLeft = first ? first.chain.x - $('graph').clientWidth / 2 : 0;
}

export function updateGraph() {
  for (const step of topology.steps) {
    const {figures, drawn} = step, before = step.chain.steps[0] !== step && step.previous[0].figures;
    // Down a chain, a watermark is repeated only where it has mattered.
    drawn.timed ||= Boolean(figures.holding) || !before || Math.abs(before.watermark - (figures.watermark ?? before.watermark)) >= sameWatermark;
    const timed = drawn.timed && figures.watermark != null;
    show(drawn.rate, rate(figures.rate));
    show(drawn.marks, timed && el('span', {class: 'watermark', title: 'The watermark'}, delay(figures)), badges(figures));
    drawn.button.classList.toggle('flowing', figures.rate > 0);
    drawn.button.classList.toggle('bottleneck', figures.bottleneck);
    drawn.button.style.setProperty('--busy', percent(figures.busy));
  }
  // A mark that comes and goes must not shake the graph, so its room stays.
  const heights = topology.steps.map(step => step.drawn.marks.offsetHeight);
  topology.steps.forEach((step, i) => heights[i] && (step.drawn.marks.style.minHeight = heights[i] + 'px'));
  if (topology.chains.some(chain => chain.height !== chain.card.offsetHeight)) position();
  for (const {from, line} of topology.links) line.classList.toggle('flowing', from.steps.at(-1).figures.rate > 0);
}

// markGraph picks out the selected step with its links, and fades the steps that do not match.
export function markGraph(selected, matches) {
  for (const step of topology.steps) {
    step.drawn.button.ariaExpanded = step === selected;
    step.drawn.button.classList.toggle('faded', !matches.includes(step));
  }
  for (const {from, to, line} of topology.links) line.classList.toggle('selected', [from, to].includes(selected?.chain));
}

// reveal scrolls to a step, and makes it the graph's one stop of the Tab key.
export function reveal(step) {
  for (const other of topology.steps) other.drawn.button.tabIndex = other === step ? 0 : -1;
  zoomToRead();
  step.drawn.button.scrollIntoView({block: 'nearest', inline: 'center'});
}

// neighbour returns the step to which an arrow key leads: up or down along the flow, or else the
// nearest in that direction. Sideways, it prefers one at the same height.
function neighbour(from, key) {
  const centre = ({chain, drawn}) => [chain.x, chain.y + drawn.button.offsetTop + drawn.button.offsetHeight / 2];
  const offset = step => centre(step).map((at, axis) => at - centre(from)[axis]);
  const sideways = key === 'ArrowLeft' || key === 'ArrowRight';
  const distance = step => Math.hypot(offset(step)[0], offset(step)[1] * (sideways ? 3 : 1));
  const nearest = steps => steps.toSorted((a, b) => distance(a) - distance(b))[0];
  const towards = (axis, sign) => nearest(topology.steps.filter(step => step.chain !== from.chain && offset(step)[axis] * sign > from.chain.width / 4));
  switch (key) {
    case 'ArrowDown': return nearest(from.next) ?? towards(1, 1);
    case 'ArrowUp': return nearest(from.previous) ?? towards(1, -1);
    case 'ArrowLeft': return towards(0, -1);
    case 'ArrowRight': return towards(0, 1);
  }
}

$('graph').onkeydown = event => {
  const from = topology.steps.find(step => step.drawn.button === event.target), to = from && neighbour(from, event.key);
  if (!to) return;
  event.preventDefault();
  reveal(to);
  to.drawn.button.focus({preventScroll: true});
};
