import { computed } from '@preact/signals';
import { preference } from '../storage';
import { en } from './en';
import { zh } from './zh';

export const LANGUAGES = ['system', 'en', 'zh'] as const;
export const language = preference('language', LANGUAGES);

export const locale = computed(() => {
  const wanted = language.value === 'system' ? navigator.languages : [language.value];
  return wanted.find((tag) => /^(en|zh)\b/.test(tag))?.startsWith('zh') ? 'zh-CN' : 'en';
});

/** The interface's words. A view that reads them is redrawn when the language changes. */
export const t = (): typeof en => (locale.value === 'en' ? en : zh);
