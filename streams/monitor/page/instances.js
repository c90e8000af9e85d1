// The app's instances, with their tasks and restores.

import {$, badge, el, problem, show} from './dom.js';
import {ago, amount, bytes, duration, instant, plural, rate} from './format.js';

// Unless all are asked for, the instances share room for so many tasks, and show those furthest behind.
const taskRoom = 40, fewestTasks = 6;

let last;

const lagText = lag => lag < 0 ? '?' : amount(lag);

function state({silentSince, paused, phase}, now) {
  if (silentSince) return badge('stop', `silent for ${duration(Math.round((now - silentSince) / 1000))}`);
  return phase && badge(phase === 'running' && !paused ? 'fine' : ['failed', 'stopped'].includes(phase) ? 'stop' : 'wait', paused ? 'paused' : phase);
}

function figures({phase, inRate, outRate, lag, memory, tasks}) {
  const active = tasks?.filter(task => task.role !== 'standby').length ?? 0;
  const all = [['Tasks', String(active)], ['In', phase && rate(inRate)], ['Out', phase && rate(outRate)], ['Lag', lagText(lag)], ['Memory', phase && bytes(memory)]];
  return el('div', {class: 'figures'}, all.map(([name, value]) => el('div', {}, el('small', {}, name), el('span', {}, value || '–'))));
}

function taskList(tasks) {
  const room = $('all-tasks').checked ? Infinity : Math.max(fewestTasks, taskRoom / last.instances.length);
  const worst = new Set(tasks.toSorted((a, b) => b.lag - a.lag).slice(0, room)), listed = tasks.filter(task => worst.has(task));
  return el('div', {class: 'tasks'},
    listed.map(({id, role, lag}) => el('span', {class: 'task ' + role}, el('b', {}, id), role !== 'active' && ' ' + role, lag !== 0 && ' lag ' + lagText(lag))),
    listed.length < tasks.length && el('small', {}, `and ${tasks.length - listed.length} more`));
}

const restore = ({store, partition, done, total, secondsLeft}) => el('label', {class: 'restore'},
  el('span', {}, `Restoring ${store}, partition ${partition}: ${amount(done)} of ${amount(total)}`, secondsLeft != null && `, ${duration(secondsLeft)} left`),
  el('progress', {max: total || 1, value: total ? done : 1}));

const inTrouble = instance => Number(Boolean(instance.silentSince) || instance.restores?.length > 0);

export function showInstances(app) {
  const {time, instances, lastRebalance, rebalances, recoveries} = last = app;
  show($('instances'), instances?.toSorted((a, b) => inTrouble(b) - inTrouble(a)).map(i => el('div', {class: 'instance'},
    el('h3', {title: i.process}, i.name, ' ', state(i, time), i.self && el('small', {}, ' serves this page')),
    i.problem && problem(i.problem), figures(i), taskList(i.tasks ?? []), i.restores?.map(restore))));
  show($('rebalance'),
    lastRebalance && ['Last rebalance ', el('time', {title: instant(lastRebalance.time)}, ago(lastRebalance.time, time)), `: ${lastRebalance.reason}. `],
    `This instance has seen ${plural(rebalances, 'rebalance')}`, recoveries > 0 && `, and gone back to a commit ${plural(recoveries, 'time')}`, '.');
}

$('all-tasks').onchange = () => last && showInstances(last);
