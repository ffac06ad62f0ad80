import { useSignal } from '@preact/signals';
import { Archive as ArchiveIcon, Trash2 } from 'lucide-preact';
import { useEffect } from 'preact/hooks';
import type { Page as ListPage, Session } from '../api/resources';
import { sessions } from '../api/rest';
import { baseName } from '../format';
import { t } from '../i18n';
import { href } from '../router';
import { mayOperate } from '../state/access';
import { Ago, Empty, IconButton, Problem } from '../ui/controls';
import { Dialog } from '../ui/Dialog';
import { set, useAction } from '../ui/hooks';
import { attempt } from '../ui/Toasts';
import { Column, Page } from './shell/Page';

export function Archive() {
  const [list, doomed, reading] = [useSignal<ListPage<Session>>(), useSignal<Session>(), useAction()];
  const [words, items] = [t().archive, list.value?.items ?? []];
  const readOn = (): void =>
    reading.run(async () => {
      const page = await sessions.list({ archived_only: true, page_size: 50, before_id: items.at(-1)?.id });
      list.value = { ...page, items: [...(list.value?.items ?? []), ...page.items] };
    });
  useEffect(readOn, []);
  const takeOut = async ({ id }: Session, action: 'restore' | 'delete'): Promise<void> => {
    await sessions.act(id, action);
    list.value &&= { ...list.value, items: list.value.items.filter((other) => other.id !== id) };
  };
  const toDelete = doomed.value;
  return (
    <Page title={t().nav.archive}>
      <Column>
        {items.map((session) => (
          <div key={session.id} class="card line">
            <a class="grow two-lines" href={href({ view: 'session', id: session.id })}>
              <strong>{session.title || t().session.untitled}</strong>
              <small>
                {baseName(session.metadata.cwd)} · <Ago time={session.updated_at} />
              </small>
            </a>
            {mayOperate.value && (
              <>
                <button type="button" class="button" onClick={() => attempt(takeOut(session, 'restore'))}>
                  {words.restore}
                </button>
                <IconButton icon={Trash2} label={words.delete} onClick={() => set(doomed)(session)} />
              </>
            )}
          </div>
        ))}
        <Problem>{reading.problem.value}</Problem>
        {list.value?.has_more && (
          <button type="button" class="button" onClick={readOn}>
            {t().common.showMore}
          </button>
        )}
        {list.value?.has_more === false && !items.length && (
          <Empty icon={ArchiveIcon} title={words.empty}>
            {words.emptyHint}
          </Empty>
        )}
      </Column>
      {toDelete && (
        <Dialog
          title={words.deleteTitle}
          confirm={words.delete}
          isDestructive
          onConfirm={() => takeOut(toDelete, 'delete')}
          onClose={() => set(doomed)(undefined)}
        >
          <p>{words.deleteWarning(toDelete.title || t().session.untitled)}</p>
        </Dialog>
      )}
    </Page>
  );
}
