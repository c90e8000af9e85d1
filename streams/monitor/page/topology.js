// The topology's section: which view is shown, what is searched for, and which step is selected.

import {chainsOf} from './chains.js';
import {showDetails, showTable} from './details.js';
import {$, note, show} from './dom.js';
import {plural} from './format.js';
import {drawGraph, markGraph, reveal, updateGraph} from './graph.js';
import {measure} from './measures.js';

const panelMargin = 32;

let steps = [], drawnFrom, measured = false;
// opener is what had the focus before the details.
let selected, opener;

const stepOf = id => steps.find(step => step.nodes.some(node => node.id === id));
const asGraph = () => $('view').value === 'graph';

function matching() {
  const wanted = $('find').value.trim().toLowerCase();
  return steps.filter(({nodes: [{name, kind, site, topic, stores}]}) => [name, kind, site, topic, ...stores].some(text => text.toLowerCase().includes(wanted)));
}

function draw() {
  $('graph').hidden = $('legend').hidden = $('zoom').hidden = !asGraph();
  $('operators').hidden = asGraph();
  $('details').hidden = !selected;
  if (!measured) return;
  const matches = matching();
  show($('graph-size'), matches.length < steps.length && `${matches.length} of `, plural(steps.length, 'step'));
  if (asGraph()) updateGraph();
  else showTable(matches, stepOf);
  markGraph(selected, matches);
  if (selected) showDetails(selected, stepOf);
}

function select(step) {
  selected = step;
  draw();
  if (!step || !asGraph()) return;
  reveal(step);
  // The details move to the left only if they would cover the step.
  const {right, bottom} = step.drawn.button.getBoundingClientRect(), panel = $('details').getBoundingClientRect();
  $('details').classList.toggle('left', bottom > panel.top && right > innerWidth - panel.width - panelMargin);
}

function close() {
  const step = selected, hadFocus = $('details').contains(document.activeElement);
  select(null);
  if (hadFocus) (asGraph() ? step.drawn.button : opener).focus();
}

addEventListener('click', event => {
  const link = event.target.closest('[data-node]');
  if (event.target.closest('[data-store]')) select(null);
  if (!link) return;
  if (!$('details').contains(link)) opener = link;
  select(stepOf(Number(link.dataset.node)));
  if (!$('graph').contains(link)) $('details').focus();
});
$('graph').addEventListener('keyup', ({target}) => selected && target.dataset.node && select(stepOf(Number(target.dataset.node))));
addEventListener('keydown', event => event.key === 'Escape' && selected && close());
$('close-details').onclick = close;
$('view').onchange = draw;
$('find').oninput = draw;
$('finder').onsubmit = event => {
  event.preventDefault();
  const matches = matching();
  opener = $('find');
  select(matches[(matches.indexOf(selected) + 1) % matches.length]);
};

export function resetTopology(about) {
  measured = false;
  for (const step of steps) step.figures = null;
  show($('globals'), about.stores.filter(store => store.topic).map(store => note(`Global store ${store.name}, from topic ${store.topic}`)));
  // After a mere restart, the user's place in the graph is kept.
  const source = JSON.stringify([about.app, about.nodes]);
  if (source === drawnFrom) return;
  const topology = chainsOf(about);
  [steps, drawnFrom, selected] = [topology.steps, source, null];
  drawGraph(topology);
  draw();
}

export function showTopology(app) {
  for (const step of steps) step.figures = measure(step, app);
  measured = true;
  draw();
}
