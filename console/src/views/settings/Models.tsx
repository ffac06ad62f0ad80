import { useSignal } from '@preact/signals';
import { Trash2 } from 'lucide-preact';
import type { Model } from '../../api/resources';
import { providers } from '../../api/rest';
import { tokens } from '../../format';
import { t } from '../../i18n';
import { isAdmin } from '../../state/access';
import { useConnection } from '../../state/connection';
import { testModel } from '../../state/models';
import { IconButton, Problem, Spinner } from '../../ui/controls';
import { Dialog } from '../../ui/Dialog';
import { Fold } from '../../ui/Fold';
import { set, useAction } from '../../ui/hooks';
import { announce, attempt } from '../../ui/Toasts';
import { ModelForm } from './ModelForm';

/** The provider that stands for the server's variables, which the API cannot change. */
const ENVIRONMENT = 'environment';

function ModelRow({ model }: { model: Model }) {
  const isDefault = useConnection().config.value.default_model === model.model;
  const [test, isRemoving, words] = [useAction(), useSignal(false), t().models];
  const runTest = (): void =>
    test.run(() => testModel(model.model).then(() => announce(words.works(model.display_name))));
  return (
    <div class="card stack">
      <div class="actions">
        <div class="grow two-lines">
          <strong>{model.display_name}</strong>
          <small>
            {[model.provider, model.max_context_size && tokens(model.max_context_size)]
              .filter(Boolean)
              .join(' · ')}
          </small>
        </div>
        {isDefault && <span class="badge accent">{words.default}</span>}
        {isAdmin.value && !isDefault && (
          <button type="button" class="button" onClick={() => attempt(providers.setDefault(model.model))}>
            {words.makeDefault}
          </button>
        )}
        {isAdmin.value && (
          <button type="button" class="button" disabled={test.isBusy.value} onClick={runTest}>
            {test.isBusy.value && <Spinner />}
            {words.test}
          </button>
        )}
        {isAdmin.value && model.provider !== ENVIRONMENT && (
          <IconButton icon={Trash2} label={t().common.remove} onClick={() => set(isRemoving)(true)} />
        )}
      </div>
      <Problem>{test.problem.value}</Problem>
      {isRemoving.value && (
        <Dialog
          title={words.removeTitle}
          confirm={t().common.remove}
          isDestructive
          onConfirm={() => providers.remove(model.provider)}
          onClose={() => set(isRemoving)(false)}
        >
          <p>{words.removeWarning(model.provider)}</p>
        </Dialog>
      )}
    </div>
  );
}

export function Models() {
  const models = useConnection().models.value;
  return (
    <>
      {models?.map((model) => (
        <ModelRow key={model.model} model={model} />
      ))}
      {models?.length === 0 && <p class="note">{t().start.noModel}</p>}
      {isAdmin.value && (
        <Fold class="quiet" summary={t().models.addAnother}>
          {() => <ModelForm />}
        </Fold>
      )}
    </>
  );
}
