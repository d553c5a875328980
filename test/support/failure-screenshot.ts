import { afterEach } from 'vitest';
import { windows } from './editor.ts';

afterEach(async ({ task }) => {
  if (task.result.state !== 'fail') return;
  const name = task.name.replace(/\W+/g, '-').slice(0, 40);
  await windows.findLast(({ page }) => !page.isClosed())?.screenshot(`failed-${name}`);
});
