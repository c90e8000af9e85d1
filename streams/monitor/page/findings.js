// The diagnosis, and the recent errors.

import {$, badge, el, note, show} from './dom.js';
import {instant, plural} from './format.js';

export const recordPosition = ({topic, partition, offset}) => topic ? `${topic}, partition ${partition}, offset ${offset}` : 'a timer';

// nodeLink is a button that selects a node in the topology.
export const nodeLink = (id, ...text) => el('button', {class: 'link', 'data-node': String(id)}, text);

// withTimes shortens the times in a sentence. It drops today's date, and any fractions that are not
// needed to tell the times apart.
export function withTimes(sentence, now) {
  const parts = sentence.split(/(\d{4}-\d\d-\d\dT\d\d:\d\d:[\d.]+Z)/), times = parts.filter((_, i) => i % 2);
  const close = new Set(times.map(instant)).size < new Set(times).size, today = instant(now).slice(0, 11);
  return parts.map((part, i) => i % 2 ? el('time', {title: part}, (close ? part.replace('T', ' ') : instant(part)).replace(today, '')) : part);
}

function tally(findings, bottleneck) {
  const [faults, drops, waits] = ['stop', 'drop', 'wait'].map(level => findings.filter(finding => finding.level === level).length);
  return [faults > 0 && badge('stop', plural(faults, 'fault')), drops > 0 && badge('drop', 'records dropped'),
    faults + drops === 0 && badge('fine', 'no faults'), bottleneck >= 0 && nodeLink(bottleneck, badge('stop', 'bottleneck ›')),
    waits > 0 && badge('plain', `${waits} waiting`)];
}

export function showFindings({findings, instances, nodes, time}) {
  show($('tally'), tally(findings ?? [], nodes?.findIndex(node => node.bottleneck)));
  show($('findings'), findings?.map(({level, title, detail, node, instance}) => el('li', {class: 'notice ' + level, 'data-key': node != null && level + node},
    el('b', {}, node == null ? title : nodeLink(node, title), instance && instances?.length > 1 && el('small', {}, ' ', instance)),
    el('span', {}, withTimes(detail, time)))));
}

export function showErrors({errors}) {
  show($('errors'), !errors?.length ? note('None.') : errors.map(({time, instance, text}) =>
    el('p', {class: 'error'}, el('span', {class: 'muted'}, el('time', {}, instant(time)), ' on ', instance), el('code', {}, text))));
}
