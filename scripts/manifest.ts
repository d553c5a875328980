import { globSync, readFileSync, writeFileSync } from 'node:fs';
import { toJSONSchema } from 'zod/mini';
import { settingsSchema } from '../src/config/settings.ts';
import { PERMISSION_MODE_DETAILS } from '../src/webview/protocol.ts';

/** The sections of the Settings page, by their first setting in the schema's order. */
const SECTION_TITLES = {
  provider: 'Models',
  maxCostPerRun: 'Spending',
  permissionMode: 'Agent',
  verifyCommand: 'Verification',
  clearOldToolCalls: 'History',
  swarmLeadModel: 'Swarms',
  localContextTokens: 'Local models',
};

const MODEL_PICKER_LINK = '[Choose a model](command:roundhouse.chooseModel)';
const API_KEY_LINK = '[set an API key](command:roundhouse.setKey)';

/** Returns the properties of the setting `name` that only the Settings page uses. */
function getPageProperties(name, { description, enum: values }) {
  if (name === 'provider') return { markdownDescription: `${description} ${MODEL_PICKER_LINK} or ${API_KEY_LINK}.` };
  if (name === 'effort') return { enumItemLabels: values.map((level) => level || "the model's default") };
  if (name === 'permissionMode')
    return { enumDescriptions: values.map((mode) => `The panel calls it ${PERMISSION_MODE_DETAILS[mode].label}.`) };
  if (description.startsWith('PROVIDER:MODEL'))
    return { markdownDescription: `${description} Example: \`anthropic:claude-sonnet-5-6\`.` };
  return {};
}

/** Generates `contributes.configuration` from the settings schema. */
function buildSettingsContribution() {
  const { properties } = toJSONSchema(settingsSchema, { io: 'input' });
  const sections = [];
  for (const [order, [name, setting]] of Object.entries(properties).entries()) {
    if (name in SECTION_TITLES) sections.push({ title: SECTION_TITLES[name], order: sections.length, properties: {} });
    // Application scope excludes workspace settings. So does machine scope, but remote windows then ignore user settings.
    // `verifyCommand` is per project, and a workspace's value runs only after the user's approval.
    const scope = name === 'verifyCommand' ? 'resource' : 'application';
    sections.at(-1).properties[`roundhouse.${name}`] = {
      ...setting,
      ...getPageProperties(name, setting),
      scope,
      order,
    };
  }
  return sections;
}

function mergeDeep(target, source) {
  for (const [key, value] of Object.entries(source)) {
    if (Array.isArray(value)) target[key] = [...(target[key] ?? []), ...value];
    else target[key] = typeof value === 'object' ? mergeDeep(target[key] ?? {}, value) : value;
  }
  return target;
}

/** Returns the `contributes` section of package.json: every feature's contributes.json, and the settings. */
export function buildContributions() {
  const files = globSync('../src/extension/**/contributes.json', { cwd: import.meta.dirname }).sort();
  const readJson = (file) => JSON.parse(readFileSync(new URL(file, import.meta.url), 'utf8'));
  return { ...files.map(readJson).reduce(mergeDeep, {}), configuration: buildSettingsContribution() };
}

if (import.meta.main) {
  const manifest = JSON.parse(readFileSync('package.json', 'utf8'));
  writeFileSync('package.json', `${JSON.stringify({ ...manifest, contributes: buildContributions() }, null, 2)}\n`);
}
