// Keeps the last hour of the app's figures.

import {api} from './api.js';

const hour = 3600_000, askEvery = 5000;

export class History {
  #points = [];
  #askedAt = -Infinity;

  // update fetches what is new, if that is due, and reports whether it did.
  async update() {
    if (performance.now() - this.#askedAt < askEvery) return false;
    this.#askedAt = performance.now();
    const {boot, ...columns} = await api('history?since=' + (this.#points.at(-1)?.time ?? 0));
    columns.time.forEach((time, i) => {
      if (time <= this.#points.at(-1)?.time) return;
      this.#points.push(Object.fromEntries(Object.entries(columns).map(([name, column]) => [name, column[i]])));
    });
    this.#points = this.#points.filter(point => point.time > this.#points.at(-1).time - hour);
    return true;
  }

  // upTo returns the points of so many seconds that end with a live one. Where the process was
  // stopped and took none, an empty point breaks the line.
  upTo(live, seconds) {
    const points = [...this.#points.filter(({time}) => time >= live.time - seconds * 1000 && time < live.time), live];
    const steps = points.slice(1).map((point, i) => point.time - points[i].time);
    const usual = Math.max(askEvery, steps.toSorted((a, b) => a - b)[steps.length >> 1] ?? 0);
    return points.flatMap((point, i) => steps[i] > 3 * usual ? [point, {time: point.time + 1}] : [point]);
  }
}
