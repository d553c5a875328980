import { expect, onTestFinished, test, vi } from 'vitest';
import { RunPrinter } from '../../src/cli/task/run-printer.ts';

test('discarding a response that had only thinking keeps the text of earlier responses', () => {
  const writeSpy = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  onTestFinished(() => writeSpy.mockRestore());
  const printer = new RunPrinter({});
  printer.printEvent({ type: 'text', text: 'Reading the parser.' });
  printer.printEvent({ type: 'discard', textLength: 0, thinkingLength: 12 });
  printer.printEvent({ type: 'tool_start', callId: 'call-1', name: 'read', input: {}, summary: 'parser.ts' });
  expect(writeSpy.mock.calls.map(([chunk]) => String(chunk)).join('')).toContain('Reading the parser.');
});
