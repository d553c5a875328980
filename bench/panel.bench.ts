// The panel in a real VS Code, rendered without a GPU, while four conversations each stream about 400 tokens a second.
// A frame on time takes 16.7 ms. "Script and layout" is the browser's work per second. A switch lasts from the click
// in the list of conversations to the first frame after the page has rendered the other one.
import { setTimeout as delay } from 'node:timers/promises';
import { splitIntoDeltas } from '../test/fakes/protocol-helpers.ts';
import { startEditor } from '../test/support/editor.ts';
import { openPanel } from '../test/support/panel.ts';
import { createStreamingResponse, startScriptedModel } from '../test/support/scripted-model.ts';
import { storeConversation } from '../test/support/stored-conversation.ts';
import { createTempRepository } from '../test/support/temporary-directory.ts';
import { getMedian, printTable } from './report.ts';

const LONG_MESSAGE_COUNT = 10_000;
const TITLES = ['Long', 'Second', 'Third', 'Fourth'];
const SWITCH_ROUND_COUNT = 3;
const DELTA_INTERVAL_MS = 10;
const CODE = 'export const total = (items) => items.reduce((sum, { price }) => sum + price, 0);\n';
const createCodeBlock = (lines) => `\`\`\`js\n${CODE.repeat(lines)}\`\`\`\n\n`;
const SECTION = `## A step\n\nThe **total** in \`src/cart.js\` is wrong.\n\n- One cause\n- Another\n\n${createCodeBlock(4)}`;
const RESPONSES = {
  Markdown: SECTION.repeat(20),
  'one code block': createCodeBlock(200),
  'one list': `${'- The **total** in `src/cart.js` is wrong.\n'.repeat(300)}\n`,
};

function recordFrames() {
  const times = [];
  Object.assign(window, { frameTimes: times });
  const recordFrame = (time) => window.frameTimes === times && times.push(time) && requestAnimationFrame(recordFrame);
  requestAnimationFrame(recordFrame);
}

/** Runs in the page. Sets `window.switchMs` to a promise of the time from the next click until `title` is shown. */
function recordSwitch(title) {
  let clickTime = Number.NaN;
  const recordClick = ({ timeStamp }) => {
    clickTime = timeStamp;
  };
  document.addEventListener('click', recordClick, { capture: true, once: true });
  const switchMs = new Promise((resolve, reject) => {
    setTimeout(() => reject(new Error(`The conversation "${title}" was not shown within 30 s.`)), 30_000);
    const checkFrame = () => {
      const isShown = document.querySelector('.chunk:not(.deferred) .user-text')?.textContent.startsWith(title);
      // A task that is queued during a frame runs after its layout and paint.
      if (isShown) setTimeout(() => resolve(performance.now() - clickTime));
      else requestAnimationFrame(checkFrame);
    };
    checkFrame();
  });
  Object.assign(window, { switchMs });
}

async function measureSwitchMs(panel, title) {
  await panel.find('.conversation-header > button').click();
  const row = panel.find('.conversation-name', title);
  await row.waitFor();
  await panel.frame.evaluate(recordSwitch, title);
  await row.click();
  return panel.frame.evaluate(() => window.switchMs);
}

async function streamText(streams, text) {
  for (const delta of splitIntoDeltas(text)) {
    await Promise.all([...streams.map((stream) => stream.writeText(delta)), delay(DELTA_INTERVAL_MS)]);
  }
}

async function streamSections(streams, signal) {
  while (!signal.aborted) await streamText(streams, SECTION);
}

async function measureFrames({ panel, streams, getMainThreadMs }, [kind, text]) {
  await panel.frame.evaluate(recordFrames);
  const workBefore = await getMainThreadMs();
  await streamText(streams, text);
  const workMs = (await getMainThreadMs()) - workBefore;
  const times = await panel.frame.evaluate(() => window.frameTimes.splice(0));
  const frames = times.slice(1).map((time, index) => time - times[index]);
  return {
    response: kind,
    'median frame ms': getMedian(frames),
    '95th percentile': frames.toSorted((a, b) => a - b)[Math.floor(frames.length * 0.95)],
    target: 'at most 17',
    slowest: Math.max(...frames),
    'script and layout ms/s': (workMs * 1000) / (times.at(-1) - times[0]),
  };
}

/** Alternates between the long conversation, which must be in front, and each other one. */
async function measureSwitches({ panel, streams }) {
  const controller = new AbortController();
  const streaming = streamSections(streams, controller.signal);
  const [longTitle, ...otherTitles] = TITLES;
  const durations = { 'a short conversation': [], '10,000 messages': [] };
  for (let round = 0; round < SWITCH_ROUND_COUNT; round++) {
    for (const title of otherTitles) {
      durations['a short conversation'].push(await measureSwitchMs(panel, title));
      durations['10,000 messages'].push(await measureSwitchMs(panel, longTitle));
    }
  }
  controller.abort();
  await streaming;
  return Object.entries(durations).map(([target, values]) => ({
    'switch to': target,
    'median ms': getMedian(values),
    target: 'under 100',
    slowest: Math.max(...values),
  }));
}

/** Opens each conversation and starts its response. The long one is left in front. */
async function startStreams(editor, panel, model) {
  const streams = [];
  for (const title of TITLES.toReversed()) {
    const openMs = await measureSwitchMs(panel, title);
    if (title === TITLES[0]) console.log(`Loading 10,000 messages from disk takes ${Math.round(openMs)} ms.\n`);
    const stream = createStreamingResponse();
    model.queueResponses(stream);
    await panel.send(`${title}, last request`);
    await stream.writeText('\n');
    streams.push(stream);
  }
  await editor.page.mouse.move(0, 0);
  return streams;
}

export async function runBenchmark() {
  const directory = createTempRepository();
  for (const [index, title] of TITLES.entries())
    storeConversation(directory, title, index ? 40 : LONG_MESSAGE_COUNT, SECTION);
  const model = await startScriptedModel();
  const editor = await startEditor({
    workspace: directory,
    env: { ...model.env, ROUNDHOUSE_HOME: process.env.ROUNDHOUSE_HOME },
  });
  try {
    const panel = await openPanel(editor);
    const browser = await editor.page.context().newCDPSession(editor.page);
    await browser.send('Performance.enable', { timeDomain: 'threadTicks' });
    const getMainThreadMs = async () =>
      (await browser.send('Performance.getMetrics')).metrics
        .filter(({ name }) => /^(Script|Layout|RecalcStyle)Duration$/.test(name))
        .reduce((sum, { value }) => sum + value * 1000, 0);
    const fixture = { panel, streams: await startStreams(editor, panel, model), getMainThreadMs };
    printTable(await measureSwitches(fixture));
    const frameRows = [];
    for (const response of Object.entries(RESPONSES)) frameRows.push(await measureFrames(fixture, response));
    printTable(frameRows);
  } finally {
    await Promise.all([editor.close(), model.close()]);
  }
}
