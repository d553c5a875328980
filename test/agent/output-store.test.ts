import { existsSync, truncateSync, utimesSync } from 'node:fs';
import { expect, test } from 'vitest';
import { OutputStore } from '../../src/agent/output-store.ts';
import { findProject } from '../../src/config/project.ts';
import { createTempDirectory } from '../support/temporary-directory.ts';

test('beyond 200 MB in a project, the least recently saved outputs are deleted', () => {
  const project = findProject(createTempDirectory());
  const earlierStore = new OutputStore(project, 'earlier');
  const files = ['a', 'b', 'c'].map((text, index) => {
    const file = earlierStore.getPath(earlierStore.saveText(text));
    truncateSync(file, 90 * 2 ** 20);
    utimesSync(file, index, index);
    return file;
  });
  const store = new OutputStore(project, 'current');
  files.push(store.getPath(store.saveText('new')));
  expect(files.map((file) => existsSync(file))).toEqual([false, true, true, true]);
});
