//! Clients of the engine's gRPC API, on the home's socket.

use myelin_proto::{
    import_service_client::ImportServiceClient, server_service_client::ServerServiceClient,
    session_service_client::SessionServiceClient,
};
use tonic::{
    Request, Status,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Channel, Endpoint},
};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use super::{Site, within};

type Transport = InterceptedService<Channel, Bearer>;

pub struct Grpc(Transport);

#[derive(Clone)]
pub struct Bearer(Option<String>);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(token) = &self.0 {
            request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
        }
        Ok(request)
    }
}

impl Grpc {
    pub async fn connect(site: &Site, token: Option<&str>) -> Self {
        Self::connect_to("engine", site, token).await
    }

    pub async fn connect_to(role: &str, site: &Site, token: Option<&str>) -> Self {
        let endpoint = Endpoint::try_from(format!("unix://{}/{role}.sock", site.home.display())).unwrap();
        Self(InterceptedService::new(endpoint.connect().await.unwrap(), Bearer(token.map(str::to_owned))))
    }

    pub fn sessions(&self) -> SessionServiceClient<Transport> {
        SessionServiceClient::new(self.0.clone())
    }

    pub fn imports(&self) -> ImportServiceClient<Transport> {
        ImportServiceClient::new(self.0.clone())
    }

    pub fn server(&self) -> ServerServiceClient<Transport> {
        ServerServiceClient::new(self.0.clone())
    }

    /// False once the engine has begun to drain.
    pub async fn is_serving(&self) -> bool {
        let health = HealthClient::new(self.0.clone()).check(HealthCheckRequest::default()).await;
        health.unwrap().into_inner().status() == ServingStatus::Serving
    }

    /// Sends an empty message to any kind of method, named `package.Service/Method`, and awaits one answer.
    pub async fn call_empty(&self, method: &str) -> Result<(), Status> {
        let mut client = tonic::client::Grpc::new(self.0.clone());
        client.ready().await.unwrap();
        let (path, codec) = (format!("/{method}").parse().unwrap(), tonic_prost::ProstCodec::<(), ()>::new());
        let call = async {
            client
                .server_streaming(Request::new(()), path, codec)
                .await?
                .into_inner()
                .message()
                .await
                .map(drop)
        };
        within(method, call).await
    }
}
