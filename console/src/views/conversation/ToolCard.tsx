import {
  Bot,
  CircleX,
  ClipboardList,
  FilePen,
  FileText,
  Globe,
  ListChecks,
  type LucideIcon,
  MessageCircleQuestion,
  Search,
  Sparkles,
  Terminal,
  Wrench,
} from 'lucide-preact';
import { useContext } from 'preact/hooks';
import type { Interaction, Questionnaire, Task, ToolCall } from '../../api/messages';
import { sessions } from '../../api/rest';
import { t } from '../../i18n';
import { href } from '../../router';
import { mayOperate } from '../../state/access';
import { Json } from '../../text/Code';
import { DiffStat } from '../../text/Diff';
import { Markdown } from '../../text/Markdown';
import { Output } from '../../text/Output';
import { Spinner } from '../../ui/controls';
import { Fold } from '../../ui/Fold';
import { attempt } from '../../ui/Toasts';
import { answerInWords } from '../requests/answers';
import { Verdict } from '../requests/Verdict';
import { CallDetails, changeOf, FolderContext, subjectOf } from './CallDetails';

const ICONS = new Map<string, LucideIcon>(
  Object.entries({
    Agent: Bot,
    AskUserQuestion: MessageCircleQuestion,
    Bash: Terminal,
    Edit: FilePen,
    EnterPlanMode: ClipboardList,
    ExitPlanMode: ClipboardList,
    FetchURL: Globe,
    Glob: Search,
    Grep: Search,
    Read: FileText,
    ReadMediaFile: FileText,
    Skill: Sparkles,
    TodoList: ListChecks,
    Write: FilePen,
  }),
);

export function SubagentLink({ sessionId, agentId }: { sessionId: string; agentId: string }) {
  return (
    <a class="button" href={href({ view: 'session', id: sessionId, agent: agentId })}>
      {t().tools.openSubagent}
    </a>
  );
}

function Answers({ asked }: { asked: Questionnaire }) {
  return (
    <dl class="answers padded">
      {asked.request.questions.map((question) => (
        <div key={question.id}>
          <dt>{question.question}</dt>
          <dd>{answerInWords(question, asked.response?.answers[question.id]) || '—'}</dd>
        </div>
      ))}
    </dl>
  );
}

interface Props {
  call: ToolCall;
  asked?: Interaction;
  task?: Task;
}

function Body({ call, asked, task }: Props) {
  if (asked?.kind === 'question') return <Answers asked={asked} />;
  const { display, status, session_id: sessionId } = call;
  const [isCommand, child] = [display?.kind === 'command', call.agent_refs?.[0]?.agent_id];
  const isSelfEvident = status === 'done' && (changeOf(display) || display?.kind === 'todo_list');
  const output = task?.detached ? task.output_tail : (call.output ?? call.progress?.text);
  const report = task?.result_summary;
  const movable = mayOperate.value && task?.status === 'running' && !task.detached ? task : undefined;
  return (
    <>
      {display && <CallDetails display={display} input={call.input} />}
      {!display && call.input !== undefined && <Json value={call.input} />}
      {call.input_text && <Output text={call.input_text} end="tail" />}
      {report && (
        <div class="padded">
          <Markdown text={report} />
        </div>
      )}
      {!isSelfEvident && !report && output && <Output text={output} end={isCommand ? 'tail' : 'head'} />}
      {(child || movable) && (
        <div class="actions padded">
          {child && <SubagentLink sessionId={sessionId} agentId={child} />}
          {movable && (
            <button
              type="button"
              class="link"
              onClick={() => attempt(sessions.actOnTask(sessionId, movable.task_id, 'detach'))}
            >
              {t().tools.detach}
            </button>
          )}
        </div>
      )}
    </>
  );
}

function Status({ call, asked, task }: Props) {
  if (asked && !['approved', 'answered'].includes(asked.status)) return <Verdict asked={asked} />;
  return (
    <>
      {asked && <Verdict asked={asked} />}
      {task?.detached && <span class="badge">{t().tools.taskStates[task.status]}</span>}
      {call.status === 'running' && <Spinner />}
      {call.status === 'error' && <CircleX class="failed" role="img" aria-label={t().activity.failed} />}
    </>
  );
}

export function ToolCard(props: Props) {
  const { call, asked, task } = props;
  const [Icon, change, folder] = [
    ICONS.get(call.name) ?? Wrench,
    changeOf(call.display),
    useContext(FolderContext),
  ];
  const subject =
    asked?.kind === 'question'
      ? asked.request.questions[0]?.question
      : (task?.child_agent_id && task.description) || (call.display && subjectOf(call.display, folder));
  const summary = (
    <>
      <Icon />
      <strong>{call.name}</strong>
      <span class="grow">{subject}</span>
      {change && <DiffStat {...change} />}
      <Status {...props} />
    </>
  );
  // What waits for an answer is shown whole under the conversation.
  const isWorthSeeing = Boolean(change || call.display?.kind === 'command' || call.agent_refs || asked);
  return (
    <Fold class="tool" summary={summary} startsOpen={isWorthSeeing && asked?.status !== 'pending'}>
      {() => <Body {...props} />}
    </Fold>
  );
}
