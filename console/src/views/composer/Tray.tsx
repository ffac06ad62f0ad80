/** What stands between the conversation and the composer: the todo list, background tasks and the queue. */

import { Activity, Clock, ListChecks, X } from 'lucide-preact';
import type { Task, Todo, User } from '../../api/messages';
import { prompts, sessions } from '../../api/rest';
import { t } from '../../i18n';
import { mayOperate } from '../../state/access';
import type { Timeline } from '../../state/timeline';
import { Output } from '../../text/Output';
import { IconButton } from '../../ui/controls';
import { Fold } from '../../ui/Fold';
import { attempt } from '../../ui/Toasts';
import { Todos } from '../conversation/CallDetails';
import { SubagentLink } from '../conversation/ToolCard';

function Progress({ todos }: { todos: Todo[] }) {
  const open = todos.filter(({ status }) => status !== 'done');
  const current = open.find(({ status }) => status === 'in_progress') ?? open[0];
  if (!current) return null;
  const summary = (
    <>
      <ListChecks />
      <strong>{t().tray.todos(todos.length - open.length, todos.length)}</strong>
      <span class="grow">{current.title}</span>
    </>
  );
  return (
    <Fold class="todo-progress" summary={summary}>
      {() => <Todos items={todos} />}
    </Fold>
  );
}

function BackgroundTask({ task }: { task: Task }) {
  const summary = (
    <>
      <Activity />
      <strong>{t().tray.background}</strong>
      <span class="grow">{task.description}</span>
    </>
  );
  const stop = (): void => attempt(sessions.actOnTask(task.session_id, task.task_id, 'cancel'));
  return (
    <Fold class="background-task" summary={summary}>
      {() => (
        <>
          <Output text={task.output_tail} end="tail" />
          <div class="actions padded">
            {task.child_agent_id && (
              <SubagentLink sessionId={task.session_id} agentId={task.child_agent_id} />
            )}
            {mayOperate.value && (
              <button type="button" class="button" onClick={stop}>
                {t().tray.stopTask}
              </button>
            )}
          </div>
        </>
      )}
    </Fold>
  );
}

function Queued({ prompt }: { prompt: User }) {
  const act = (action: 'steer' | 'abort') => (): void =>
    attempt(prompts.act(prompt.session_id, prompt.message_id, action));
  return (
    <div class="queued">
      <Clock />
      <strong>{t().tray.queued}</strong>
      <span class="grow">{prompt.text.map(({ text }) => text).join(' ')}</span>
      {mayOperate.value && (
        <>
          <button type="button" class="link" title={t().tray.steerHint} onClick={act('steer')}>
            {t().tray.steer}
          </button>
          <IconButton class="small" icon={X} label={t().common.remove} onClick={act('abort')} />
        </>
      )}
    </div>
  );
}

export function Tray({ timeline }: { timeline: Timeline }) {
  const running = [...timeline.tasks.value.values()].filter(
    (task) => task.detached && task.status === 'running',
  );
  return (
    <div class="tray">
      <Progress todos={timeline.todos.value} />
      {running.map((task) => (
        <BackgroundTask key={task.task_id} task={task} />
      ))}
      {[...timeline.queue.value].map(([id, prompt]) => (
        <Queued key={id} prompt={prompt} />
      ))}
    </div>
  );
}
