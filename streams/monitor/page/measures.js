// What a step of the topology is doing, in the forms that the graph, the table and the details share.

import {badge} from './dom.js';
import {amount, duration, percent} from './format.js';

const keptRates = 120;

// measure adds up the figures of a step's nodes, and keeps its last rates.
export function measure(step, app) {
  const all = step.nodes.map(node => app.nodes[node.id]), droppedBy = {};
  for (const [reason, count] of all.flatMap(node => Object.entries(node.droppedBy ?? {}))) droppedBy[reason] = (droppedBy[reason] ?? 0) + count;
  return {
    ...all[0], droppedBy, now: app.time,
    rates: [...step.figures?.rates ?? [], all[0].rate].slice(-keptRates),
    busy: all.reduce((sum, node) => sum + node.busy, 0),
    bottleneck: all.some(node => node.bottleneck),
    hotKeys: all[0].hotKeys ?? [],
    behind: app.lag > app.inRate,
    drops: all.flatMap(node => node.drops ?? []).sort((a, b) => b.time - a.time),
  };
}

// delay tells how far a watermark is from the instance's clock.
export function delay({watermark, now}) {
  if (watermark == null) return '';
  return `${duration(Math.abs(now - watermark) / 1000)} ${watermark > now ? 'ahead' : 'behind'}`;
}

export const partitionName = ({topic, partition}) => `${topic}, partition ${partition}`;

const notablyBusy = 0.25;

// A hot key does no harm while the app keeps up.
export const badges = ({bottleneck, busy, behind, hotKeys, droppedBy, holding, awaiting}) => [
  bottleneck ? badge('stop strong', `bottleneck ${percent(busy)}`) : busy >= notablyBusy && badge('wait', `busy ${percent(busy)}`),
  hotKeys.length > 0 && badge(behind ? 'drop' : 'plain', `hot key ${percent(hotKeys[0].share)}`),
  Object.entries(droppedBy).map(([reason, count]) => badge('stop', `${amount(count)} ${reason.replaceAll('_', ' ')}`)),
  holding && (awaiting ? badge('plain', 'can still join') : badge('wait', 'holding')),
];
