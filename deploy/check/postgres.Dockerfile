# Debian's PostgreSQL with as much of the official image's behaviour as the checks use, so that they need no registry.
FROM docker.io/library/debian:bookworm-slim
RUN apt-get update && apt-get install --yes --no-install-recommends postgresql \
    && install --directory --owner postgres --mode 700 /var/lib/postgresql/data \
    && ln --symbolic /usr/lib/postgresql/*/bin/initdb /usr/lib/postgresql/*/bin/postgres /usr/local/bin
ENV PGDATA=/var/lib/postgresql/data LANG=C.UTF-8
USER postgres
STOPSIGNAL SIGINT
CMD ["bash", "-ec", "\
    if [ ! -e $PGDATA/PG_VERSION ]; then \
      initdb --username=$POSTGRES_USER --pwfile=<(echo \"${POSTGRES_PASSWORD:?}\") --no-sync; \
      echo 'host all all all scram-sha-256' >$PGDATA/pg_hba.conf; \
      echo \"CREATE DATABASE $POSTGRES_USER\" | postgres --single postgres; \
    fi; \
    exec postgres -c listen_addresses='*'"]
