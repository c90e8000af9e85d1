// The diagnosis, and the recent errors.

import {$, el, note, show} from './dom.js';
import {instant} from './format.js';

export const recordPosition = ({topic, partition, offset}) => topic ? `${topic}, partition ${partition}, offset ${offset}` : 'a timer';

// nodeLink is a button that selects a node in the topology.
export const nodeLink = (id, ...text) => el('button', {class: 'link', 'data-node': String(id)}, text);

export function showFindings({findings, instances}) {
  show($('findings'), findings?.map(({level, title, detail, node, instance}) => el('li', {class: 'notice ' + level},
    el('b', {}, node == null ? title : nodeLink(node, title), instance && instances?.length > 1 && el('small', {}, ' ', instance)),
    el('span', {}, detail))));
}

export function showErrors({errors}) {
  show($('errors'), !errors?.length ? note('None.') : errors.map(({time, instance, text}) =>
    el('p', {class: 'error'}, el('span', {class: 'muted'}, el('time', {}, instant(time)), ' on ', instance), el('code', {}, text))));
}
