import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';

const MINUTE_MS = 60_000;
const serialOptions = { fileParallelism: false, testTimeout: 5 * MINUTE_MS, hookTimeout: 20 * MINUTE_MS };

export default defineConfig({
  test: {
    globalSetup: 'test/support/build.ts',
    // More workers than cores, because tests often wait for a child process or a timer.
    maxWorkers: availableParallelism() + 2,
    projects: [
      {
        test: {
          name: 'core',
          include: ['test/**/*.test.ts'],
          exclude: ['test/**/*.{editor,real}.test.ts'],
          setupFiles: 'test/support/isolate.ts',
          // A new worker process costs 0.5 s for each file. The setup file resets a reused one.
          isolate: false,
          testTimeout: MINUTE_MS,
          hookTimeout: MINUTE_MS,
          expect: { poll: { timeout: 20_000 } },
        },
      },
      {
        test: {
          name: 'editor',
          include: ['test/**/*.editor.test.ts'],
          setupFiles: ['test/support/isolate.ts', 'test/support/failure-screenshot.ts'],
          expect: { poll: { timeout: MINUTE_MS, interval: 200 } },
          ...serialOptions,
        },
      },
      {
        test: {
          name: 'real',
          include: ['test/**/*.real.test.ts'],
          setupFiles: 'test/support/isolate.ts',
          expect: { poll: { timeout: MINUTE_MS } },
          ...serialOptions,
        },
      },
    ],
  },
});
