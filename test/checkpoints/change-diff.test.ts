import { expect, test } from 'vitest';
import { readChangeLog } from '../../src/checkpoints/change-log.ts';
import { createTempDirectory } from '../support/temporary-directory.ts';
import { openRecording } from './fixture.ts';

test.for([20, 20_000])(
  'swapping the halves of a file of %i lines counts half of them as changed',
  async (lineCount) => {
    const lines = Array.from({ length: lineCount }, (_, index) => `line ${index}\n`);
    const halfCount = lineCount / 2;
    const { project, recorder, recordWrite } = openRecording(createTempDirectory({ list: lines.join('') }));
    await recordWrite({ list: [...lines.slice(halfCount), ...lines.slice(0, halfCount)].join('') });
    await recorder.close();
    expect(readChangeLog(project, 'turn').files[0].lineCounts).toEqual({ added: halfCount, removed: halfCount });
  },
);
