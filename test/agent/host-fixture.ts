import { onTestFinished, vi } from 'vitest';
import { DENIAL } from '../../src/agent/approval-decision.ts';
import { openConversation } from '../../src/agent/conversation.ts';
import { findProject } from '../../src/config/project.ts';
import { loadSettings } from '../../src/config/settings.ts';
import { startProxy } from '../../src/proxy/server.ts';
import { createTempDirectory, createTempRepository } from '../support/temporary-directory.ts';
import { BUGGY_FILES, startStrictProvider } from './cli-fixture.ts';

export const MODELS = { anthropic: 'claude-sonnet-5-6', gemini: 'gemini-3.8-flash' };

/** Hosts conversations as the editor does: one proxy whose provider can change, and a fixed approval `decision`. */
export async function createHostFixture(
  script,
  { files = BUGGY_FILES, userFiles, decision = DENIAL, hostMethods, ...settingOverrides } = {},
) {
  const fakes = {
    anthropic: await startStrictProvider('anthropic', script),
    gemini: await startStrictProvider('gemini', script),
  };
  const env = {
    ...fakes.anthropic.env,
    ...fakes.gemini.env,
    HOME: createTempDirectory(userFiles),
    CLAUDE_CONFIG_DIR: '',
    ROUNDHOUSE_HOME: createTempDirectory(),
  };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  const settings = loadSettings(settingOverrides);
  const keys = { anthropic: fakes.anthropic.key, gemini: fakes.gemini.key };
  const createProxyConfig = (provider) => ({
    settings,
    keys,
    selection: { provider, model: MODELS[provider], isModelNamed: true },
  });
  const proxy = await startProxy(createProxyConfig('anthropic'));
  onTestFinished(() => proxy.close());
  const root = createTempRepository(files);
  const project = findProject(root);
  const events = [];
  const approvalRequests = [];
  const recordApprovalRequest = async (request) => {
    approvalRequests.push(request);
    return decision;
  };
  const host = { emit: (event) => events.push(event), approve: recordApprovalRequest, ...hostMethods };
  async function startConversation(overrides) {
    const options = { project, roots: [root], getSettings: () => settings, getProxy: async () => proxy, host };
    const conversation = await openConversation({ ...options, ...overrides });
    onTestFinished(() => conversation.close());
    return { ...conversation, sendText: (text) => conversation.send({ text }, new AbortController().signal) };
  }
  return {
    ...fakes,
    startConversation,
    host,
    root,
    project,
    events,
    approvalRequests,
    settings,
    selectProvider: (name) => proxy.update(createProxyConfig(name)),
  };
}
