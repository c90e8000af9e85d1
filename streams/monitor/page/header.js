// The state of the app at a glance, and the notices that it is stale or has failed.

import {$, el, show} from './dom.js';
import {recordPosition} from './findings.js';
import {instant} from './format.js';

let about, last;
// failed is the last answer with a failure. It outlasts a restart, or a crash loop would hide its cause.
let failed;

function showState(state, tone) {
  show($('phase'), state);
  $('phase').className = 'pill ' + tone;
  document.title = `${tone === 'fine' ? '' : `(${state}) `}${about ? about.app + ' · ' : ''}Freshet`;
}

const ended = app => app?.phase === 'failed' || app?.phase === 'stopped';

function stateOf(app) {
  if (ended(app)) return [app.phase, 'stop'];
  if (!app.connected && app.brokers?.some(broker => broker.unreachableSince)) return ['disconnected', 'stop'];
  if (app.phase !== 'running') return [app.phase, 'wait'];
  if (app.paused) return ['paused', 'wait'];
  return app.findings?.some(finding => finding.level === 'stop') ? ['needs attention', 'stop'] : ['running', 'fine'];
}

function showFailure(app) {
  if (app.failure) failed = app;
  $('failure').hidden = !failed;
  if (!failed) return;
  const {time, text, record} = failed.failure, earlier = failed.boot !== app.boot;
  show($('failure'), el('b', {}, `${earlier ? 'An earlier run' : 'This instance'} failed at ${instant(time)}`),
    record && el('span', {}, `On ${recordPosition(record)}`), el('code', {}, text), earlier && el('button', {}, 'Dismiss'));
}

$('failure').onclick = event => {
  if (!event.target.matches('button')) return;
  failed = null;
  showFailure(last);
};

export function resetHeader(described) {
  about = described;
  show($('app'), about.app);
}

export function showHeader(app) {
  last = app;
  document.body.classList.remove('stale');
  $('stale').hidden = true;
  showState(...stateOf(app));
  show($('facts'), [about?.guarantee, app.instances?.find(instance => instance.self)?.name].filter(Boolean).join(' · '));
  showFailure(app);
}

export function showStale(reason) {
  document.body.classList.add('stale');
  $('stale').hidden = false;
  show($('stale'), el('b', {}, reason), last && el('span', {}, `The figures below are from ${instant(last.time)}. The page keeps trying.`));
  if (!ended(last)) showState('stale', 'stop');
}
