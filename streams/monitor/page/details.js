// All that is known of one step, and the table of all steps.

import {$, breakable, el, facts, note, show, svg, table} from './dom.js';
import {nodeLink, recordPosition, withTimes} from './findings.js';
import {instant, percent, plural, rate} from './format.js';
import {badges, delay, partitionName} from './measures.js';

const stepLink = step => nodeLink(step.nodes[0].id, breakable(step.title));
const lines = items => items.map(item => el('div', {}, item));

function heldBy({heldBy}, stepOf) {
  if (!heldBy) return '';
  const upstream = !heldBy.topic && stepOf(heldBy.node);
  return [upstream ? stepLink(upstream) : partitionName(heldBy), el('small', {}, ` task\u00a0${heldBy.task}`)];
}

const hotKey = hot => [hot.key == null ? 'A key, shown with the token,' : el('code', {}, hot.key), ` has ${percent(hot.share)} of ${partitionName(hot)}`];
const drop = record => [el('b', {}, record.reason.replaceAll('_', ' ')), ' ', recordPosition(record), ' ', el('time', {class: 'muted'}, instant(record.time))];

function trend(rates) {
  const most = Math.max(...rates), points = rates.map((rate, i) => `${i},${1 - rate / most}`).join(' ');
  return rates.length > 1 && most > 0 && svg('svg', {class: 'trend', viewBox: `0 0 ${rates.length - 1} 1`, preserveAspectRatio: 'none', role: 'img', 'aria-label': 'The recent rate'},
    svg('path', {d: `M0,1 ${points}V1z`}), svg('polyline', {points}));
}

export function showDetails(step, stepOf) {
  const {figures} = step, {kind, site, sub, topic, stores} = step.nodes[0];
  show($('detail'), el('h3', {}, breakable(step.title)), note(`${kind} at ${site}, sub-topology\u00a0${sub}`), el('p', {class: 'marks'}, badges(figures)),
    facts([
      ['Passed on', [`${rate(figures.rate)}, ${plural(figures.records, 'record')} in all`, trend(figures.rates)]],
      ['Busy', percent(figures.busy)],
      ['Watermark', figures.watermark != null && [el('time', {}, instant(figures.watermark)), ', ', delay(figures)]],
      ['Held back by', heldBy(figures, stepOf)],
      ['Holds', figures.holding && withTimes(`In ${plural(figures.holdingTasks, 'task')}: ${figures.holding}`, figures.now)],
      ['Hot keys', lines(figures.hotKeys.map(hotKey))],
      ['Last dropped', lines(figures.drops.map(drop))],
      ['Topic', topic !== step.title && topic],
      ['Stores', lines(stores.map(name => el('button', {class: 'link', 'data-store': name}, breakable(name))))],
      ['From', lines(step.previous.map(stepLink))],
      ['To', lines(step.next.map(stepLink))],
    ]));
}

export function showTable(steps, stepOf) {
  show($('operators'), !steps.length ? note('Nothing matches.') : table(['Name', 'Kind', 'Rate', 'Busy', 'Watermark', 'Held back by', 'Notes'],
    steps.map(step => [stepLink(step), step.kind, rate(step.figures.rate), percent(step.figures.busy), delay(step.figures),
      heldBy(step.figures, stepOf), badges(step.figures)])));
}
