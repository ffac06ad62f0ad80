import { useSignal } from '@preact/signals';
import { Cpu } from 'lucide-preact';
import { useId, useRef } from 'preact/hooks';
import type { AgentConfig, Prompt, Session } from '../api/resources';
import { folders, prompts, sessions } from '../api/rest';
import { t } from '../i18n';
import { goAfter, type Route } from '../router';
import { isAdmin } from '../state/access';
import { useConnection } from '../state/connection';
import { Draft } from '../state/draft';
import { Empty, Loading } from '../ui/controls';
import { Field } from '../ui/fields';
import { set, useLoaded } from '../ui/hooks';
import { Composer } from './composer/Composer';
import { ModelForm } from './settings/ModelForm';
import { Column, Page } from './shell/Page';

const SUGGEST_DELAY_MS = 150;
const RECENT_FOLDERS = 6;

function Start({ initialFolder }: { initialFolder?: string }) {
  const { catalogue, config, models } = useConnection();
  const recent = catalogue.groups.value.slice(0, RECENT_FOLDERS);
  const folder = useSignal(initialFolder ?? recent[0]?.root ?? '');
  const chosen = useSignal<Partial<AgentConfig>>({});
  const settings: AgentConfig = {
    model: config.value.default_model ?? models.value?.[0]?.model ?? '',
    permission_mode: config.value.default_permission_mode ?? 'manual',
    plan_mode: config.value.default_plan_mode ?? false,
    ...chosen.value,
  };

  const [parent, listId] = [folder.value.slice(0, folder.value.lastIndexOf('/') + 1), useId()];
  const browse = async () => (isAdmin.value ? (await folders.browse(parent)).entries : []);
  const suggestions = useLoaded(browse, parent, SUGGEST_DELAY_MS).data;

  // A second try goes to the session that the first one made.
  const made = useRef<{ cwd: string; session: Session }>(null);
  const start = async (prompt: Prompt): Promise<Route> => {
    const cwd = folder.value.trim();
    if (!cwd) throw new Error(t().start.needsFolder);
    if (made.current?.cwd === cwd) await sessions.configure(made.current.session.id, settings);
    else made.current = { cwd, session: await sessions.create({ cwd }, settings) };
    const { id } = made.current.session;
    await prompts.submit(id, prompt);
    return { view: 'session', id };
  };

  return (
    <Column class="centred">
      <h2 class="greeting">{t().start.greeting}</h2>
      <Field label={t().start.folder} value={folder} placeholder={t().start.folderExample} list={listId} />
      <datalist id={listId}>
        {suggestions?.map(({ path }) => (
          <option key={path} value={path} />
        ))}
      </datalist>
      {recent.length > 1 && (
        <div class="actions">
          {recent.map(({ id, name, root }) => (
            <button
              key={id}
              type="button"
              class="chip"
              title={root}
              aria-pressed={root === folder.value}
              onClick={() => set(folder)(root)}
            >
              {name}
            </button>
          ))}
        </div>
      )}
      <Composer
        draft={Draft.of('new')}
        settings={settings}
        onConfigure={(change) => set(chosen)({ ...chosen.value, ...change })}
        onSend={(prompt) => goAfter(() => start(prompt))}
      />
    </Column>
  );
}

export function NewSession({ folder }: { folder?: string }) {
  const { catalogue, models } = useConnection();
  // A model is listed while it is being tested, and the form has to outlast that.
  const isTesting = useSignal(false);
  const content = () => {
    if (!models.value || !catalogue.isLoaded.value) return <Loading />;
    if (models.value.length && !isTesting.value) return <Start initialFolder={folder} />;
    if (!isAdmin.value) {
      return (
        <Empty icon={Cpu} title={t().start.noModel}>
          {t().start.askAdmin}
        </Empty>
      );
    }
    return (
      <Column class="centred narrow">
        <h2 class="greeting">{t().start.welcome}</h2>
        <p class="note">{t().start.addFirstModel}</p>
        <ModelForm onTesting={set(isTesting)} />
      </Column>
    );
  };
  return <Page title={t().nav.newSession}>{content()}</Page>;
}
