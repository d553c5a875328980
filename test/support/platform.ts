import { test } from 'vitest';

export const testOnUnix = test.skipIf(process.platform === 'win32');
export const testOnLinux = test.runIf(process.platform === 'linux');
export const testOnWindows = test.runIf(process.platform === 'win32');

export const isWine = Boolean(process.env.ROUNDHOUSE_TEST_WINE_LOG);
