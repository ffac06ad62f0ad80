import { useSignal } from '@preact/signals';
import {
  Archive,
  Download,
  Ellipsis,
  GitFork,
  type LucideIcon,
  Pencil,
  Search,
  Shrink,
  Undo2,
} from 'lucide-preact';
import type { Session } from '../../api/resources';
import { sessions } from '../../api/rest';
import { t } from '../../i18n';
import { go, goAfter } from '../../router';
import { mayOperate } from '../../state/access';
import type { Conversation } from '../../state/conversation';
import { Draft } from '../../state/draft';
import { Dialog } from '../../ui/Dialog';
import { Field } from '../../ui/fields';
import { set } from '../../ui/hooks';
import { Popover } from '../../ui/Popover';
import { saveFile } from '../../ui/save';
import { announce, attempt } from '../../ui/Toasts';
import { promptText } from './Prompt';

function Item(props: { icon: LucideIcon; label: string; disabled?: boolean; onClick(): void }) {
  return (
    <button type="button" class="nav-link" disabled={props.disabled} onClick={props.onClick}>
      <props.icon />
      {props.label}
    </button>
  );
}

function Rename({ session, onClose }: { session: Session; onClose(): void }) {
  const [title, words] = [useSignal(session.title), t().menu];
  const rename = () => sessions.rename(session.id, title.value.trim());
  return (
    <Dialog title={words.rename} confirm={t().common.save} onConfirm={rename} onClose={onClose}>
      <Field label={words.title} value={title} pattern=".*\S.*" required />
    </Dialog>
  );
}

export function SessionMenu({ session, conversation }: { session: Session; conversation: Conversation }) {
  const [{ id }, words] = [session, t().menu];
  const dialog = useSignal<'rename' | 'undo' | 'archive'>();
  const close = (): void => set(dialog)(undefined);
  const isSettled =
    conversation.agent.value?.status !== 'running' && !!conversation.timeline.value?.turnCount.value;

  const fork = (): Promise<void> =>
    goAfter(async () => ({ view: 'session', id: (await sessions.fork(id)).id }));
  const exportZip = async (): Promise<void> => saveFile(await sessions.export(id), `${id}.zip`);
  const archive = (): Promise<void> =>
    goAfter(async () => {
      await sessions.act(id, 'archive');
      announce(words.archived);
      return { view: 'new' };
    });
  const undo = async (): Promise<void> => {
    const prompt = conversation.timeline.peek()?.lastPrompt();
    await sessions.act(id, 'undo');
    if (prompt) Draft.of(id).text.value ||= promptText(prompt);
  };

  return (
    <>
      <Popover class="menu" label={words.label} trigger={<Ellipsis />}>
        <Item icon={Search} label={words.search} onClick={() => go({ view: 'search', session: id })} />
        <Item icon={Download} label={words.export} onClick={() => attempt(exportZip())} />
        {mayOperate.value && (
          <>
            <hr />
            <Item icon={Pencil} label={words.rename} onClick={() => set(dialog)('rename')} />
            <Item icon={GitFork} label={words.fork} onClick={() => attempt(fork())} />
            <Item icon={Undo2} label={words.undo} disabled={!isSettled} onClick={() => set(dialog)('undo')} />
            <Item
              icon={Shrink}
              label={words.compact}
              disabled={!isSettled}
              onClick={() => attempt(sessions.act(id, 'compact'))}
            />
            <Item
              icon={Archive}
              label={words.archive}
              disabled={session.archived}
              onClick={() => (session.busy ? set(dialog)('archive') : attempt(archive()))}
            />
          </>
        )}
      </Popover>
      {dialog.value === 'rename' && <Rename session={session} onClose={close} />}
      {dialog.value === 'undo' && (
        <Dialog title={words.undo} confirm={words.confirmUndo} isDestructive onConfirm={undo} onClose={close}>
          <p>{words.undoWarning}</p>
        </Dialog>
      )}
      {dialog.value === 'archive' && (
        <Dialog
          title={words.archive}
          confirm={words.archive}
          isDestructive
          onConfirm={archive}
          onClose={close}
        >
          <p>{words.archiveWarning}</p>
        </Dialog>
      )}
    </>
  );
}
