import { useSignal } from '@preact/signals';
import { useEffect } from 'preact/hooks';
import { MAIN_AGENT } from '../../api/messages';
import type { StoredEvent } from '../../api/resources';
import { sessions } from '../../api/rest';
import { timeOfDay } from '../../format';
import { t } from '../../i18n';
import type { Conversation } from '../../state/conversation';
import { Json } from '../../text/Code';
import { Problem } from '../../ui/controls';
import { Fold } from '../../ui/Fold';
import { Input } from '../../ui/fields';
import { useAction } from '../../ui/hooks';

const PREVIEW_CHARS = 200;

interface Row {
  event: StoredEvent;
  kind: string;
  json: string;
}

function toRow(event: StoredEvent): Row {
  const [kind = '', content] = Object.entries(event).find(([, value]) => typeof value === 'object') ?? [];
  return { event, kind, json: JSON.stringify(content ?? {}) };
}

function EventRow({ row: { event, kind, json } }: { row: Row }) {
  const summary = (
    <>
      <small class="position">{event.position}</small>
      <small class="wide-only">{timeOfDay(event.at_ms)}</small>
      <strong>{kind}</strong>
      {event.agent_id !== MAIN_AGENT && <span class="badge">{event.agent_id}</span>}
      <span class="grow">{json.slice(0, PREVIEW_CHARS)}</span>
    </>
  );
  return (
    <Fold class="event" summary={summary}>
      {() => <Json value={event} />}
    </Fold>
  );
}

/** The session's log from its start. Once all of it is here, it grows with the session. */
export function Events({ conversation }: { conversation: Conversation }) {
  const [rows, hasMore, filter, reading] = [
    useSignal<Row[]>([]),
    useSignal(false),
    useSignal(''),
    useAction(),
  ];
  const [changes, changesRead] = [conversation.changes.value, useSignal(-1)];
  const readOn = (): void =>
    reading.run(async () => {
      changesRead.value = changes;
      const page = await sessions.events(conversation.sessionId, rows.value.at(-1)?.event.position ?? 0);
      rows.value = [...rows.value, ...page.items.map(toRow)];
      hasMore.value = page.has_more;
    });
  useEffect(() => {
    if (!hasMore.value && changes !== changesRead.value) readOn();
  }, [changes, reading.isBusy.value]);

  const wanted = filter.value.trim().toLowerCase();
  const shown = rows.value.filter(
    ({ kind, json }) => kind.includes(wanted) || json.toLowerCase().includes(wanted),
  );
  return (
    <>
      <div class="line">
        <Input
          type="search"
          value={filter}
          aria-label={t().inspector.filter}
          placeholder={t().inspector.filter}
        />
        <small class="tally">{t().inspector.shown(shown.length, rows.value.length)}</small>
      </div>
      <div class="events">
        {shown.map((row) => (
          <EventRow key={row.event.position} row={row} />
        ))}
      </div>
      <Problem>{reading.problem.value}</Problem>
      {(hasMore.value || reading.problem.value) && (
        <button type="button" class="button" onClick={readOn}>
          {hasMore.value ? t().common.showMore : t().common.retry}
        </button>
      )}
    </>
  );
}
