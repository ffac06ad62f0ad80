import { render } from 'preact';
import { startAccess } from './state/access';
import { startAppearance } from './state/appearance';
import './styles/index.css';
import { App } from './views/shell/App';

startAppearance();
startAccess();
render(<App />, document.body.appendChild(document.createElement('div')));
