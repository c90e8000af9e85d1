// Polls the monitor, and hands its answers to the parts of the page.

import {api, pause} from './api.js';
import {watchEnd} from './end.js';
import {showErrors, showFindings} from './findings.js';
import {resetHeader, showHeader, showStale} from './header.js';
import {showInstances} from './instances.js';
import {resetPlots, showPlots} from './plots.js';
import {resetSettings} from './settings.js';
import {resetStores, showStores} from './stores.js';
import {resetTopology, showTopology} from './topology.js';

const interval = 1000;
// An answer that takes longer marks the page as stale, so it is never wrong for more than the sum.
const staleAfter = 2500;

// about describes one run of one instance, and shown is its latest answer.
let about, shown;

// Go writes an empty list as null.
async function restart() {
  const described = await api('about');
  [about, shown] = [{...described, nodes: described.nodes ?? [], stores: described.stores ?? []}, null];
  for (const reset of [resetHeader, resetPlots, resetTopology, resetStores, resetSettings]) reset(about);
}

function accept(app) {
  if (app.boot === shown?.boot && shown.failure && !app.failure) return; // The news of the end overtook it.
  shown = app;
  for (const show of [showHeader, showPlots, showFindings, showInstances, showErrors, showStores]) show(app);
  // Behind a load balancer, about can be of another release.
  if (app.nodes?.length === about.nodes.length) showTopology(app);
}

async function refresh() {
  let overdue;
  const timed = promise => {
    overdue = setTimeout(showStale, staleAfter, 'The instance does not answer.');
    return promise.finally(() => clearTimeout(overdue));
  };
  const app = await timed(api('app'));
  if (app.boot !== about?.boot) await timed(restart());
  accept(app);
}

async function poll() {
  for (;; await pause(interval)) {
    while (document.hidden) await new Promise(resolve => addEventListener('visibilitychange', resolve, {once: true}));
    await refresh().catch(error => showStale(error.message));
  }
}

// In a crash loop, a run can end before the page has heard of it.
watchEnd(app => (app.boot === about?.boot ? accept : showHeader)(app));
poll();
