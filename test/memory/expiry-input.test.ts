import { expect, onTestFinished, test, vi } from 'vitest';
import { formatLocalTime, parseExpiryTime } from '../../src/memory/expiry-input.ts';

const NOW = new Date(2030, 0, 10, 12).getTime();

function freezeClock() {
  vi.setSystemTime(NOW);
  onTestFinished(() => vi.useRealTimers());
}

test.each([
  ['', null],
  ['30m', NOW + 1_800_000],
  ['1.5 Days', NOW + 129_600_000],
  ['2030-02-01', new Date(2030, 1, 1).getTime()],
  [formatLocalTime(NOW + 60_000), NOW + 60_000],
])('the expiry "%s" is parsed as %s', (text, expectedTime) => {
  freezeClock();
  expect(parseExpiryTime(text)).toBe(expectedTime);
});

test.each(['12', '1 month', '01/02/2031', '2030-02-30', '2029-01-01', '0h', '9999w'])(
  'the expiry "%s" is rejected',
  (text) => {
    freezeClock();
    expect(() => parseExpiryTime(text)).toThrow(expect.objectContaining({ code: 'invalid_arguments' }));
  },
);
