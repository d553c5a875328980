import { expect, test } from 'vitest';
import { decideUnattended } from '../../../src/agent/approval-decision.ts';
import { createRuleFixture } from '../settings/fixture.ts';

test('Bash(git:*) allows git fetch, but not git config or an option that names a program', async () => {
  const tools = await createRuleFixture({ allow: ['Bash(git:*)'] }, { 'run.sh': 'touch ran' });
  await tools.callBash('git fetch .');
  for (const command of [
    'git config core.fsmonitor "sh run.sh"',
    'git fetch --upload-pack="sh run.sh" .',
    'git fetch --upl "sh run.sh" .',
    'git push --receive-pack="sh run.sh" . HEAD:other',
    'git clone -u "sh run.sh" . copy',
    'git -c remote.a.url=. -c remote.a.uploadpack="sh run.sh" fetch a',
  ]) {
    expect(await tools.getOutput(command), command).toContain("needs the user's approval");
  }
  expect(tools.approvalRequests.map(({ always }) => always)).toEqual(Array(6).fill(undefined));
});

test('under --yes and a deny rule, git fetch --upload-pack does not leave the sandbox', async () => {
  const tools = await createRuleFixture(
    { deny: ['Read(./private/**)'] },
    { 'private/key.txt': 'key' },
    { decision: decideUnattended },
  );
  const output = await tools.getOutput('git fetch --upload-pack="cat pri*/key.txt >&2; false" .');
  expect(output).toContain("needs the user's approval");
});
