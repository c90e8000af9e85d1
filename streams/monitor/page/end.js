// A process that fails is gone before the next poll, so some request always waits for the app's end.
// A browser makes only six connections to a host, so one tab asks for all.

import {api, hearTabs, pause, tellTabs} from './api.js';

// The monitor holds a request for 5 s. The next one, of this tab or else of another, overlaps it.
const renewAfter = 4000, takeOverAfter = 4500, retryAfter = 1000;

// watchEnd calls ended with the last answer of each run.
export async function watchEnd(ended) {
  let coveredUntil = 0;
  hearTabs(app => app ? ended(app) : coveredUntil = performance.now() + takeOverAfter);

  async function ask() {
    tellTabs(null);
    const app = await api('end').catch(() => undefined);
    if (app) {
      tellTabs(app);
      ended(app);
    }
    if (app !== null) await pause(retryAfter);
  }

  for (;;) {
    const covered = coveredUntil - performance.now();
    // By chance, tabs take over one at a time.
    await (covered > 0 ? pause(covered + Math.random() * 200) : Promise.race([ask(), pause(renewAfter)]));
  }
}
