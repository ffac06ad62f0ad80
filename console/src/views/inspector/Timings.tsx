import { useSignal } from '@preact/signals';
import { ChartGantt } from 'lucide-preact';
import { useContext, useEffect } from 'preact/hooks';
import { duration } from '../../format';
import { t } from '../../i18n';
import { href } from '../../router';
import type { Conversation } from '../../state/conversation';
import type { Timeline, TurnRecord } from '../../state/timeline';
import { Empty } from '../../ui/controls';
import { attempt } from '../../ui/Toasts';
import { FolderContext, subjectOf } from '../conversation/CallDetails';
import { promptText } from '../conversation/Prompt';
import { lanesOf, PHASES, timeIn } from './spans';

const PAGE_TURNS = 20;
const TICK_MS = 500;

function TurnChart({ number, record }: { number: number; record: TurnRecord }) {
  const [turn, words, folder, now] = [
    record.turn.value,
    t().inspector,
    useContext(FolderContext),
    useSignal(Date.now()),
  ];
  useEffect(() => {
    if (turn?.status !== 'running') return undefined;
    const timer = setInterval(() => {
      now.value = Date.now();
    }, TICK_MS);
    return () => clearInterval(timer);
  }, [turn?.status]);
  if (!turn) return null;

  const [start, end] = [Date.parse(turn.started_at), turn.ended_at ? Date.parse(turn.ended_at) : now.value];
  const share = (ms: number): string =>
    `${Math.max(0, Math.min(100, (100 * ms) / Math.max(1, end - start)))}%`;
  const [lanes, prompt] = [lanesOf(record, end), record.prompt()];
  const totals = [
    [words.model, timeIn(lanes, 'latency', 'output')],
    [words.phases.tool, timeIn(lanes, 'tool')],
    [words.phases.person, timeIn(lanes, 'person')],
  ] as const;
  const place = href({
    view: 'session',
    id: turn.session_id,
    agent: turn.agent_id,
    spot: { turn: number, words: '' },
  });
  return (
    <section class="card chart" aria-label={words.turn(number + 1)}>
      <header class="line">
        <a href={place}>{words.turn(number + 1)}</a>
        <span class="grow">{prompt && (prompt.origin?.body ?? promptText(prompt))}</span>
        <strong>{duration(Math.max(0, end - start))}</strong>
      </header>
      {lanes.map((lane, row) => (
        <div key={row} class="lane">
          <span class="grow">
            {lane.call?.name ?? words.model}{' '}
            <small>{lane.call?.display && subjectOf(lane.call.display, folder)}</small>
          </span>
          <div class="track">
            {lane.spans.map(({ phase, from, to }) => (
              <i
                key={phase}
                data-phase={phase}
                title={`${words.phases[phase]} ${duration(to - from)}`}
                style={{ left: share(from - start), width: share(to - from) }}
              />
            ))}
          </div>
          <small>{duration(timeIn([lane], ...PHASES))}</small>
        </div>
      ))}
      <small>{totals.flatMap(([name, ms]) => (ms ? `${name} ${duration(ms)}` : [])).join(' · ')}</small>
    </section>
  );
}

export function Timings({ conversation, timeline }: { conversation: Conversation; timeline: Timeline }) {
  const turns: [number, TurnRecord][] = [];
  const limit = useSignal(PAGE_TURNS);
  let next = timeline.turnCount.value - 1;
  for (
    let record = timeline.turn(next);
    record && turns.length < limit.value;
    record = timeline.turn(--next)
  ) {
    turns.push([next, record]);
  }
  if (next < 0 && !turns.length) return <Empty icon={ChartGantt} title={t().session.empty} />;
  const showOlder = (): void => {
    const first = Math.max(0, next + 1 - PAGE_TURNS);
    limit.value = turns.length + PAGE_TURNS;
    attempt(conversation.readTurns(first, next + 1 - first));
  };
  return (
    <>
      <ul class="actions legend">
        {PHASES.map((phase) => (
          <li key={phase}>
            <i data-phase={phase} />
            {t().inspector.phases[phase]}
          </li>
        ))}
      </ul>
      {turns.map(([number, record]) => (
        <TurnChart key={number} number={number} record={record} />
      ))}
      {next >= 0 && (
        <button type="button" class="button" onClick={showOlder}>
          {t().common.showMore}
        </button>
      )}
    </>
  );
}
