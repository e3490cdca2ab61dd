// Streams one answer with an official SDK, and prints what came of it as JSON.
//
//   node client.js openai|responses|anthropic <base URL> <API key> <model>
import Anthropic from '@anthropic-ai/sdk';
import OpenAI from 'openai';

const [api, base, apiKey, model] = process.argv.slice(2);
const result = { statuses: [], text: '' };
const messages = [{ role: 'user', content: 'Hello' }];
const options = {
  apiKey,
  timeout: 60_000,
  async fetch(url, init) {
    const response = await fetch(url, init);
    result.statuses.push(response.status);
    return response;
  },
};
const openai = () => new OpenAI({ ...options, baseURL: `${base}/v1` });

const streams = {
  async openai() {
    for await (const chunk of await openai().chat.completions.create({ model, messages, max_completion_tokens: 100, stream: true })) {
      result.text += chunk.choices[0]?.delta.content ?? '';
      result.sawUsage ||= Boolean(chunk.usage);
    }
  },
  async responses() {
    for await (const event of await openai().responses.create({ model, input: 'Hello', max_output_tokens: 100, stream: true })) {
      result.text += event.delta ?? '';
    }
  },
  async anthropic() {
    const client = new Anthropic({ ...options, baseURL: base });
    const message = await client.messages.stream({ model, messages, max_tokens: 100 }).finalMessage();
    result.text = message.content[0].text;
  },
};

try {
  await streams[api]();
} catch (error) {
  Object.assign(result, { error: error.constructor.name, type: error.type, message: error.message });
}
console.log(JSON.stringify(result));
