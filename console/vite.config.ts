import { defineConfig } from 'vite';

export default defineConfig({
  // A proxy may put the console under any prefix, without the gateway knowing.
  base: './',
  build: {
    assetsDir: '',
    // The content security policy allows no `data:` URL.
    assetsInlineLimit: 0,
    modulePreload: false,
    license: { fileName: 'licenses.txt' },
    reportCompressedSize: true,
  },
});
