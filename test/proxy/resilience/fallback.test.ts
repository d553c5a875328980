import { describe, expect, test } from 'vitest';
import { createUserFixture, getResponseModel, startTestProvider } from '../../usage/fixture.ts';
import { createErrorResponse, FALLBACK_MODEL } from './fixture.ts';

const GEMINI_MODEL = 'gemini:gemini-3.8-flash';

describe('the fallback chain', () => {
  test("is not used unless configured, even if another provider's key is set", async () => {
    const fakes = [
      await startTestProvider('gemini', () => createErrorResponse(429, { daily: true })),
      await startTestProvider('openrouter'),
    ];
    const proxy = await createUserFixture({ fakes }).startProxy();
    expect((await proxy.sendMessage()).status).toBe(429);
    expect(fakes[1].requests).toHaveLength(0);
  });

  test('replaces a rate-limited model, reports the responding model, and bills that model', async () => {
    const script = [
      createErrorResponse(429, { daily: true }),
      'Back.',
      createErrorResponse(429, { retryAfter: 1 }),
      'Back.',
      createErrorResponse(429, { retryAfter: 40 }),
    ];
    const fakes = [await startTestProvider('gemini', script), await startTestProvider('openrouter')];
    const user = createUserFixture({ fakes });
    const proxy = await user.startProxy(['--fallback', 'anthropic:claude-haiku-5-5', '--fallback', FALLBACK_MODEL]);
    const events = await proxy.subscribeToEvents();

    const responses = [
      await proxy.sendMessage(),
      await proxy.sendMessage(),
      await proxy.sendMessage(),
      await proxy.sendMessage(),
    ];

    expect(responses.map(getResponseModel)).toEqual([FALLBACK_MODEL, GEMINI_MODEL, GEMINI_MODEL, FALLBACK_MODEL]);
    expect(events[0]).toMatchObject({ type: 'fallback', from: { provider: 'gemini' }, to: { provider: 'openrouter' } });
    expect(proxy.log()).toMatch(/anthropic:claude-haiku-5-5 will be skipped.*ANTHROPIC_API_KEY/);
    expect((await user.getUsageReport()).models.find(({ model }) => model === FALLBACK_MODEL).requests).toBe(2);
  });

  test('retries an unavailable model only on the first request, and skips it after a slow failure', async () => {
    const gemini = await startTestProvider('gemini', [
      ...Array(4).fill(createErrorResponse(503)),
      { ...createErrorResponse(503), delayMs: 5100 },
    ]);
    const proxy = await createUserFixture({ fakes: [gemini, await startTestProvider('openrouter')] }).startProxy([
      '--fallback',
      FALLBACK_MODEL,
    ]);

    const requestCounts = [];
    while (requestCounts.length < 4) {
      expect(getResponseModel(await proxy.sendMessage({ run: 'run' }))).toBe(FALLBACK_MODEL);
      requestCounts.push(gemini.requests.length);
    }

    expect(requestCounts).toEqual([3, 4, 5, 5]);
  });

  test('replaces an Anthropic account that has no credit', async () => {
    const message = 'Your credit balance is too low to access the Anthropic API.';
    const fakes = [
      await startTestProvider('anthropic', [createErrorResponse(400, { message })]),
      await startTestProvider('openrouter'),
    ];
    const proxy = await createUserFixture({ fakes }).startProxy(['--fallback', FALLBACK_MODEL]);
    expect(getResponseModel(await proxy.sendMessage())).toBe(FALLBACK_MODEL);
  });

  test('skips a misconfigured model, and returns the original error if every model fails', async () => {
    const gemini = await startTestProvider('gemini', () => createErrorResponse(429, { retryAfter: 90 }));
    const anthropic = await startTestProvider('anthropic', () => createErrorResponse(404));
    const openrouter = await startTestProvider('openrouter', ['Done.', createErrorResponse(401)]);
    const settings = { provider: 'gemini', fallback: ['anthropic:claude-misspelt', FALLBACK_MODEL] };
    const proxy = await createUserFixture({ fakes: [gemini, anthropic, openrouter], settings }).startProxy();

    expect(getResponseModel(await proxy.sendMessage())).toBe(FALLBACK_MODEL);
    const lastResponse = await proxy.sendMessage();

    expect(lastResponse.status).toBe(429);
    expect(lastResponse.headers.get('retry-after')).toBe('90');
    await expect.poll(proxy.log).toContain('anthropic:claude-misspelt cannot be used');
  });

  test('does not shorten a rate-limit wait if none of its models is usable', async () => {
    const gemini = await startTestProvider('gemini', () => createErrorResponse(429, { retryAfter: 40 }));
    const proxy = await createUserFixture({ fakes: [gemini] }).startProxy(['--fallback', FALLBACK_MODEL]);
    const events = await proxy.subscribeToEvents();
    proxy.sendMessage().catch(() => {});
    await expect.poll(() => events).toMatchObject([{ type: 'wait', reason: 'rate_limit' }]);
  });

  test("is not used for HTTP 400, and returns the last model's context overflow error", async () => {
    const overflow = createErrorResponse(400, { message: 'prompt is too long: 300000 tokens > 200000 maximum' });
    const gemini = await startTestProvider('gemini', [createErrorResponse(400), createErrorResponse(503)]);
    const anthropic = await startTestProvider('anthropic', [overflow]);
    const settings = { provider: 'gemini', maxRetries: 0, fallback: ['gemini:gemini-3.8-flash', 'anthropic:'] };
    const proxy = await createUserFixture({ fakes: [gemini, anthropic], settings }).startProxy();

    expect((await proxy.sendMessage()).status).toBe(400);
    expect(anthropic.requests).toHaveLength(0);
    expect((await proxy.sendMessage()).body.error.message).toContain('prompt is too long: 300000');
    expect(gemini.requests).toHaveLength(2);
  });
});
