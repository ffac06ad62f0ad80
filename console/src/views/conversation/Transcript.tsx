/** A conversation of any length. Only the stretches near the view are read and drawn; the rest are empty boxes. */

import { useComputed, useSignal } from '@preact/signals';
import { ArrowDown, MessageSquare } from 'lucide-preact';
import { useEffect, useLayoutEffect, useRef } from 'preact/hooks';
import { t } from '../../i18n';
import type { Spot } from '../../router';
import type { Conversation } from '../../state/conversation';
import type { Timeline } from '../../state/timeline';
import { markWithin } from '../../text/matches';
import { Empty, IconButton, Problem, Spinner } from '../../ui/controls';
import { useAction } from '../../ui/hooks';
import { Entries, TurnView } from './TurnView';
import type { Viewport } from './viewport';

/** Few enough to draw within a frame. */
const STRETCH_TURNS = 5;
/** People mostly scroll back, so the turns before a stretch are read with it. */
const TURNS_READ_AHEAD = 15;
const GUESSED_TURN_PX = 240;

interface Props {
  conversation: Conversation;
  timeline: Timeline;
  viewport: Viewport;
  spot?: Spot;
}

function reveal(stretch: Element, { turn, step, words }: Spot, viewport: Viewport): void {
  const element = stretch.querySelector(`[data-turn="${turn}"]`);
  if (!element) return;
  const inStep = step ? element.querySelector(`.reply[data-step="${CSS.escape(step)}"]`) : null;
  const match = (inStep && markWithin(inStep, words)) ?? markWithin(element, words);
  viewport.reveal(element, match ?? inStep ?? element);
}

interface StretchProps extends Props {
  first: number;
  count: number;
  startsNear: boolean;
}

function Stretch({ conversation, timeline, viewport, spot, first, count, startsNear }: StretchProps) {
  const box = useRef<HTMLDivElement>(null);
  const [isNear, reading] = [useSignal(startsNear), useAction()];
  const height = useRef<number | undefined>(undefined);
  const revealed = useRef<Spot | undefined>(undefined);
  const isWanted = isNear.value || spot !== revealed.current;
  const records = isWanted ? Array.from({ length: count }, (_, place) => timeline.turn(first + place)) : [];
  const isDrawn = isWanted && records.every(Boolean);

  useLayoutEffect(() => {
    const element = box.current;
    if (!element) return undefined;
    return viewport.watchNearness(element, (isNow) => {
      isNear.value = isNow;
    });
  }, [viewport]);
  // Read while the old content is still in place, so that the box that replaces it is just as tall.
  if (!isDrawn && box.current?.querySelector('.turn'))
    height.current = box.current.getBoundingClientRect().height;

  const ahead = Math.min(first, TURNS_READ_AHEAD);
  const read = (): void => reading.run(() => conversation.readTurns(first - ahead, ahead + count));
  useEffect(() => {
    if (isWanted && !isDrawn) read();
  }, [isWanted, isDrawn, timeline]);
  useEffect(() => {
    if (!isDrawn || spot === revealed.current) return;
    revealed.current = spot;
    isNear.value = true;
    if (spot && box.current) reveal(box.current, spot, viewport);
  }, [isDrawn, spot]);

  return (
    <div
      ref={box}
      class="stretch"
      style={isDrawn ? {} : { height: `${height.current ?? count * GUESSED_TURN_PX}px` }}
    >
      {isDrawn &&
        records.map(
          (record, place) =>
            record && <TurnView key={place} number={first + place} record={record} timeline={timeline} />,
        )}
      {isWanted && !isDrawn && (
        <div class="unread">
          <Problem>{reading.problem.value}</Problem>
          {reading.problem.value ? (
            <button type="button" class="button" onClick={read}>
              {t().common.retry}
            </button>
          ) : (
            <Spinner />
          )}
        </div>
      )}
    </div>
  );
}

function Working({ conversation }: { conversation: Conversation }) {
  const doing = useComputed(() => {
    const state = conversation.session.value;
    if (state?.status === 'compacting') return 'compacting';
    const status = conversation.agent.value?.turn?.status;
    return status === 'acting' && state?.pending_interaction !== 'none' ? 'waiting' : status;
  }).value;
  return (
    <div class="working" role="status">
      {doing && <span class={`pulse ${doing}`} />}
      {doing && t().working[doing]}
    </div>
  );
}

function ToEnd({ viewport }: { viewport: Viewport }) {
  if (viewport.isFollowing.value) return null;
  return (
    <IconButton class="to-end" icon={ArrowDown} label={t().session.toEnd} onClick={() => viewport.follow()} />
  );
}

export function Transcript({ spot, ...props }: Props) {
  const { conversation, timeline, viewport } = props;
  const scroller = useRef<HTMLElement>(null);
  useLayoutEffect(() => (scroller.current ? viewport.attach(scroller.current) : undefined), [viewport]);

  const total = timeline.turnCount.value;
  const stretches = Array.from({ length: Math.ceil(total / STRETCH_TURNS) }, (_, place) => {
    const first = place * STRETCH_TURNS;
    const count = Math.min(STRETCH_TURNS, total - first);
    const hasSpot = spot && spot.turn >= first && spot.turn < first + count;
    // The last stretch may be a single turn, which does not fill the view.
    const startsNear = first + count > total - STRETCH_TURNS;
    return (
      <Stretch key={first} {...props} {...{ first, count, startsNear }} spot={hasSpot ? spot : undefined} />
    );
  });
  return (
    <div class="transcript">
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a region that scrolls has to be reachable by keyboard */}
      <section ref={scroller} class="scroll" tabIndex={0} aria-label={t().session.conversation}>
        <div class="column">
          <Entries record={timeline.preamble} timeline={timeline} />
          {stretches}
          {total === 0 && <Empty icon={MessageSquare} title={t().session.empty} />}
          <Working conversation={conversation} />
        </div>
      </section>
      <ToEnd viewport={viewport} />
    </div>
  );
}
