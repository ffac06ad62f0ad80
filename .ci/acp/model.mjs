// A scripted model on loopback that speaks OpenAI's Chat Completions.

import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

/**
 * Answers each request with the next of `replies`: `{think, text, call: [name, arguments], finish}`,
 * `{text, hang: true}` to stay open, or `{status, message}` to refuse.
 */
export async function startModel() {
  const model = { replies: [], requests: [] };
  const server = createServer(async (request, response) => {
    model.requests.push(await json(request));
    const reply = model.replies.shift() ?? { status: 400, message: 'the script has run out' };
    if (reply.status) {
      response.writeHead(reply.status, { 'content-type': 'application/json' });
      response.end(JSON.stringify({ error: { message: reply.message } }));
    } else {
      stream(response, reply, `call_${model.requests.length}`);
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  model.url = `http://127.0.0.1:${server.address().port}/v1`;
  model.stop = () => server.close().closeAllConnections();
  return model;
}

function stream(response, { think, text, call, hang, finish }, id) {
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  const send = (delta, finish_reason = null, usage = null) =>
    response.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason }], usage })}\n\n`);
  if (think) send({ reasoning_content: think });
  for (const content of pieces(text ?? '', 4)) send({ content });
  if (call) {
    send({ tool_calls: [{ index: 0, id, type: 'function', function: { name: call[0], arguments: '' } }] });
    for (const piece of pieces(JSON.stringify(call[1]), 32)) {
      send({ tool_calls: [{ index: 0, function: { arguments: piece } }] });
    }
  }
  if (hang) return;
  send({}, finish ?? (call ? 'tool_calls' : 'stop'), { prompt_tokens: 100, completion_tokens: 10 });
  response.end('data: [DONE]\n\n');
}

function pieces(text, length) {
  return text.match(new RegExp(`.{1,${length}}`, 'gsu')) ?? [];
}
