import { server } from '../../api/rest';
import { LANGUAGES, language, t } from '../../i18n';
import { identity, signOut } from '../../state/access';
import { THEMES, theme } from '../../state/appearance';
import { Select } from '../../ui/fields';
import { set, useLoaded } from '../../ui/hooks';
import { Column, Page } from '../shell/Page';
import { Models } from './Models';

const LANGUAGE_NAMES = { en: 'English', zh: '简体中文' };

const SHORTCUTS = [
  ['newSession', 'N'],
  ['inbox', 'I'],
  ['search', '/', 'Ctrl K'],
  ['send', 'Enter'],
  ['newLine', 'Shift Enter'],
  ['steer', 'Ctrl Enter'],
  ['leaveComposer', 'Esc'],
  ['move', 'J', 'K'],
  ['decide', 'A', 'S', 'R'],
  ['choose', '1', '…', '4'],
] as const;

export function Settings() {
  const [words, user] = [t().settings, identity.value];
  const version = useLoaded(server.version, null).data;
  return (
    <Page title={t().nav.settings}>
      <Column>
        <h2 class="section">{words.appearance}</h2>
        <div class="card pair">
          <Select
            label={words.theme}
            value={theme.value}
            choices={THEMES}
            name={(one) => words.themes[one]}
            onChange={set(theme)}
          />
          <Select
            label={words.language}
            value={language.value}
            choices={LANGUAGES}
            name={(one) => (one === 'system' ? words.themes.system : LANGUAGE_NAMES[one])}
            onChange={set(language)}
          />
        </div>
        <h2 class="section">{words.models}</h2>
        <Models />
        <h2 class="section">{words.account}</h2>
        <div class="card line">
          <div class="grow two-lines">
            <strong>{user?.name}</strong>
            <small>{user && words.roles[user.role]}</small>
          </div>
          <button type="button" class="button" onClick={signOut}>
            {words.signOut}
          </button>
        </div>
        <h2 class="section">{words.keyboard}</h2>
        <dl class="card facts">
          {SHORTCUTS.map(([name, ...keys]) => (
            <div key={name}>
              <dt>{words.shortcuts[name]}</dt>
              <dd>{keys.map((key) => (key === '…' ? key : <kbd key={key}>{key}</kbd>))}</dd>
            </div>
          ))}
        </dl>
        <p class="note">
          Myelin {version} ·{' '}
          <a href="licenses.txt" target="_blank" rel="noopener">
            {words.licences}
          </a>
        </p>
      </Column>
    </Page>
  );
}
