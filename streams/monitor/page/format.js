// Turns figures into text.

const compact = new Intl.NumberFormat('en', {notation: 'compact', maximumSignificantDigits: 3});
const whole = new Intl.NumberFormat('en');

export const amount = n => compact.format(n < 1 ? Number(n.toPrecision(2)) : n < 10 ? Math.round(n * 10) / 10 : Math.round(n));
export const rate = n => amount(n) + '/s';
export const percent = share => Math.round(share * 100) + '%';
export const plural = (n, noun) => `${whole.format(n)} ${noun}${n === 1 ? '' : 's'}`;

function scaled(n, units) {
  const [unit, size] = units.find(([, size]) => n >= size) ?? units.at(-1);
  return `${whole.format(n < 10 * size ? Number((n / size).toFixed(1)) : Math.round(n / size))}\u00a0${unit}`;
}

export const duration = seconds => scaled(Math.max(0, seconds), [['d', 86400], ['h', 3600], ['min', 60], ['s', 1], ['ms', 0.001]]);
export const bytes = n => scaled(n, [['GiB', 2 ** 30], ['MiB', 2 ** 20], ['KiB', 2 ** 10], ['B', 1]]);

// Times are in UTC, as in the findings.
export function instant(millis) {
  const date = new Date(millis);
  return isNaN(date) ? String(millis) : date.toISOString().replace('T', ' ').replace(/\.\d+/, '');
}

export const timeOfDay = millis => instant(millis).slice(11, 19);
export const ago = (millis, now) => `${duration(Math.max(1, Math.round((now - millis) / 1000)))} ago`;
