import { useSignal } from '@preact/signals';
import { Activity, Info, Paperclip } from 'lucide-preact';
import { useEffect } from 'preact/hooks';
import type { Part, User } from '../../api/messages';
import { sessions } from '../../api/rest';
import { t } from '../../i18n';
import { identity } from '../../state/access';
import { saveFile } from '../../ui/save';
import { attempt } from '../../ui/Toasts';
import { Note } from './Note';

const isAttachment = ({ type, meta }: Part): boolean => type !== 'text' || Object.keys(meta).length > 0;

export const promptText = (prompt: User): string =>
  prompt.text
    .filter((part) => !isAttachment(part))
    .map((part) => part.text)
    .join('\n');

/** The file needs the credential, so it is fetched and not linked. One that is only a URL is never fetched. */
function Attachment({ part, sessionId }: { part: Part; sessionId: string }) {
  const [fileId, name, picture] = [part.meta.file_id, part.text || part.meta.url || part.type, useSignal('')];
  useEffect(() => {
    if (part.type !== 'image' || !fileId) return undefined;
    const address = sessions.media(sessionId, fileId).then(URL.createObjectURL, () => '');
    void address.then((found) => {
      picture.value = found;
    });
    return () => void address.then(URL.revokeObjectURL);
  }, [fileId]);
  if (picture.value) return <img src={picture.value} alt={name} title={name} />;
  const save = async (id: string): Promise<void> => saveFile(await sessions.media(sessionId, id), name);
  return (
    <button type="button" class="chip" disabled={!fileId} onClick={() => fileId && attempt(save(fileId))}>
      <Paperclip />
      <span>{name}</span>
    </button>
  );
}

export function Prompt({ prompt }: { prompt: User }) {
  const [text, attachments] = [promptText(prompt), prompt.text.filter(isAttachment)];
  if (prompt.origin) return <Note icon={Activity}>{t().entries.taskEnded(prompt.origin.body)}</Note>;
  if (prompt.from_hook) return <Note icon={Info}>{t().entries.hook(text)}</Note>;
  return (
    <div class="prompt">
      {prompt.submitted_by && prompt.submitted_by !== identity.value?.name && (
        <small>{prompt.submitted_by}</small>
      )}
      {attachments.length > 0 && (
        <div class="actions end">
          {attachments.map((part, place) => (
            <Attachment key={place} part={part} sessionId={prompt.session_id} />
          ))}
        </div>
      )}
      {text && <p dir="auto">{text}</p>}
      {prompt.blocked && <span class="badge danger">{t().entries.blocked}</span>}
    </div>
  );
}
