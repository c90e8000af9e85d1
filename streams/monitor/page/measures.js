// What a step of the topology is doing, in the forms that the graph, the table and the details share.

import {badge} from './dom.js';
import {amount, duration, percent} from './format.js';

// measure adds up the figures of a step's nodes.
export function measure(step, app) {
  const all = step.nodes.map(node => app.nodes[node.id]), droppedBy = {};
  for (const [reason, count] of all.flatMap(node => Object.entries(node.droppedBy ?? {}))) droppedBy[reason] = (droppedBy[reason] ?? 0) + count;
  return {
    ...all[0], droppedBy, now: app.time,
    busy: all.reduce((sum, node) => sum + node.busy, 0),
    bottleneck: all.some(node => node.bottleneck),
    hotKeys: all[0].hotKeys ?? [],
    drops: all.flatMap(node => node.drops ?? []).sort((a, b) => b.time - a.time),
  };
}

// delay tells how far a watermark is from the instance's clock.
export function delay({watermark, now}) {
  if (watermark == null) return '';
  return `${duration(Math.abs(now - watermark) / 1000)} ${watermark > now ? 'ahead' : 'behind'}`;
}

export const partitionName = ({topic, partition}) => `${topic}, partition ${partition}`;

export const badges = ({bottleneck, busy, hotKeys, droppedBy, holding, awaiting}) => [
  bottleneck && badge('stop strong', `bottleneck ${percent(busy)}`),
  hotKeys.length > 0 && badge('drop', `hot key ${percent(hotKeys[0].share)}`),
  Object.entries(droppedBy).map(([reason, count]) => badge('stop', `${amount(count)} ${reason.replaceAll('_', ' ')}`)),
  holding && (awaiting ? badge('plain', 'can still join') : badge('wait', 'holding')),
];
