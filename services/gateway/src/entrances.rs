//! The two ways into a gateway: its own port, and the tunnel. Each has routes, rules and bans of its own, so
//! what comes through the tunnel is remote whatever it says of itself.

use myelin_service::Home;
use url::Url;

use crate::{
    Flags, StartError,
    access::{Authenticator, Bans, Gate, HostPattern, Sites},
    edge::{BasePath, Edge, Pages},
    rest::{self, App},
};

pub(crate) struct Entrances {
    /// As the gateway's own port shows it.
    pub app: App,
    pub authenticator: Authenticator,
    pub home: Home,
    pub flags: Flags,
}

impl Entrances {
    pub(crate) fn direct(&self, sites: Sites, pages: Pages, on_loopback: bool) -> Edge {
        self.edge(self.app.clone(), sites, pages, on_loopback)
    }

    /// For a device that a relay shows at `address`.
    pub(crate) async fn tunnelled(&self, address: &Url) -> Result<Edge, StartError> {
        let base_path: BasePath = address.path().parse().map_err(|why: &str| StartError::Flag(why.into()))?;
        let sites = Sites {
            hosts: address.host_str().and_then(HostPattern::parse).into_iter().collect(),
            origins: self.flags.origins().map_err(StartError::Flag)?,
        };
        let pages = open_pages(&self.flags, &self.home, base_path.clone()).await?;
        let app = App {
            base_path,
            debug_endpoints: false,
            stop_request: None,
            remote_control: None,
            ..self.app.clone()
        };
        Ok(self.edge(app, sites, pages, false))
    }

    fn edge(&self, app: App, sites: Sites, pages: Pages, is_local: bool) -> Edge {
        let (bypass_auth, base_path) = (app.bypass_auth, app.base_path.clone());
        let (router, needs) = rest::router(app);
        let gate = Gate { authenticator: self.authenticator.clone(), needs, bans: Bans::default(), is_local };
        Edge { sites, router: gate.guard(router), bypass_auth, base_path, pages: Some(pages) }
    }
}

pub(crate) async fn open_pages(flags: &Flags, home: &Home, base_path: BasePath) -> Result<Pages, StartError> {
    match &flags.web_assets {
        Some(folder) => Pages::open(folder, home, base_path).await,
        None => Ok(Pages::Embedded(myelin_console::respond)),
    }
}
