import { SessionSettings } from '../../../src/agent/settings/session-settings.ts';
import { findProject } from '../../../src/config/project.ts';
import { loadSettings } from '../../../src/config/settings.ts';
import { createTempRepository } from '../../support/temporary-directory.ts';
import { createToolFixture } from '../tools/fixture.ts';

export const createSettingsFile = (settings, name = 'settings.json') => ({
  [`.claude/${name}`]: JSON.stringify(settings, null, 2),
});

/** Returns the `hooks` entry for one command. */
export const createHook = (command, matcher = undefined, fields = {}) => [
  { matcher, hooks: [{ type: 'command', command, ...fields }] },
];

/** Returns a command that prints `output` as JSON. */
export const printJson = (output) => `printf '%s' '${JSON.stringify(output)}'`;

/** Creates the workspace tools on a repository with `files`, under the rules of its approved settings file. */
export async function createRuleFixture(permissions, files, options = {}) {
  const root = createTempRepository({ ...files, ...createSettingsFile({ permissions }) });
  const sessionSettings = new SessionSettings({
    project: findProject(root),
    roots: [root],
    getSettings: () => loadSettings(),
    consent: { requestConsent: async () => true },
  });
  await sessionSettings.refresh(new AbortController().signal);
  const fixture = createToolFixture({}, { root, sessionSettings, ...options });
  return Object.assign(fixture, {
    /** Returns the output of a command, or its error message. */
    getOutput: (command, parameters) => fixture.callBash(command, parameters).catch((error) => error.message),
  });
}
