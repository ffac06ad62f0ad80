/** A server with a morning's work on it, for the screenshots. */

import { setTimeout as pause } from 'node:timers/promises';
import { Gate, type Model } from './model';
import type { Myelin } from './myelin';

const BEFORE = `export function backoff(attempt: number): number {
  const delay = BASE_MS * 2 ** attempt;
  return delay;
}`;
const AFTER = `export function backoff(attempt: number): number {
  const delay = Math.min(BASE_MS * 2 ** attempt, MAX_MS);
  // Jitter keeps clients from retrying in step.
  return delay * (0.5 + Math.random() / 2);
}`;
const REPORT = `The delay had **no upper bound**, so the ninth retry waited over two minutes. It now stops at \`MAX_MS\`.

| Attempt | Before | After |
| --- | ---: | ---: |
| 1 | 0.5 s | 0.5 s |
| 9 | 128 s | 30 s |

\`\`\`ts
await retry(() => upload(file), { attempts: 9 });
\`\`\`

- Callers need no change.
- See [the design note](https://example.com/backoff) for the formula.`;

const todos = (...states: string[]) => ({
  todos: ['Find where the delay is computed', 'Cap it and add jitter', 'Run the tests'].map(
    (title, place) => ({
      title,
      status: states[place],
    }),
  ),
});
const slowly = (text: string) => [() => pause(400), text, () => pause(300)];

export const question = (text: string, ...labels: string[]) => ({
  questions: [
    { question: text, header: 'Choice', options: labels.map((label) => ({ label, description: '' })) },
  ],
});

export async function tellStory(myelin: Myelin, model: Model) {
  const approve = async (id: string, token: string): Promise<void> => {
    const { items } = await myelin.api<{ items: { approval_id: string }[] }>(
      `sessions/${id}/approvals?status=pending`,
    );
    await pause(600);
    await myelin.api(`sessions/${id}/approvals/${items[0]?.approval_id}`, { decision: 'approved' }, token);
    await myelin.api(`sessions/${id}:wait`, {});
  };
  const reviewer = await myelin.command('token', 'create', 'reviewer', '--role=operator');
  const website = myelin.folder('website');
  myelin.write('src/retry.ts', `${BEFORE}\n`);
  myelin.write('test.sh', 'echo "✓ caps the delay"; sleep 0.5; echo "✓ adds jitter"; echo "2 passed"');

  const archived = await myelin.newSession('Upgrade the linter');
  await myelin.api(`sessions/${archived}:archive`, {});

  const asking = await myelin.newSession('Add a dark theme', 'manual', website);
  const choice = question('Where should the chosen theme be kept?', 'In the browser', 'In the account');
  await myelin.turn(asking, model.script('Add a dark theme.', { calls: [['AskUserQuestion', choice]] }));

  const busy = await myelin.newSession('Speed up the build', 'yolo', website);
  model.script('List the slow steps.', { text: 'Resizing images takes most of the time.' });
  await myelin.prompt(
    busy,
    model.script(
      'Why is the build so slow?',
      {
        calls: [
          [
            'Agent',
            { description: 'Profile the build', prompt: 'List the slow steps.', subagent_type: 'explore' },
          ],
          [
            'Bash',
            { command: 'echo watching; sleep 900', description: 'Watch the files', run_in_background: true },
          ],
          ['Bash', { command: 'ls cache' }],
        ],
      },
      {
        thinking: 'There is no cache folder.',
        text: ['Every image is resized on each build, because', new Gate().wait],
      },
    ),
  );
  await myelin.prompt(busy, 'Then check the fonts too.');

  const edits = { path: 'src/retry.ts', old_string: BEFORE, new_string: AFTER };
  const fix = (prompt: string): string =>
    model.script(
      prompt,
      {
        thinking: 'A delay that doubles without a limit would explain it.',
        calls: [
          ['TodoList', todos('done', 'done', 'in_progress')],
          ['Grep', { pattern: 'backoff' }],
        ],
      },
      {
        text: slowly('`backoff` doubles the delay without a limit. I will cap it and add jitter.'),
        calls: [['Edit', edits]],
      },
      { text: slowly(''), calls: [['Bash', { command: 'sh test.sh', description: 'Run the tests' }]] },
      { text: slowly(REPORT) },
    );
  const finished = await myelin.newSession('Uploads hang after an outage');
  await myelin.turn(finished, fix('Uploads hang for minutes after an outage. Find out why.'));
  await approve(finished, reviewer);
  await approve(finished, myelin.token);

  myelin.write('src/retry.ts', `${BEFORE}\n`);
  const waiting = await myelin.newSession('Cap the retry delay');
  await myelin.turn(waiting, fix('Retries wait far too long. Can you fix that?'));
  await approve(waiting, reviewer);
  return { asking, busy, finished, waiting };
}
