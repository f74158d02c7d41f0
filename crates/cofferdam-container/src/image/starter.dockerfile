{stage}FROM {base}

# Add the tools that the project needs. A sandbox itself needs only sh, git and tar.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates curl git procps \
 && rm -rf /var/lib/apt/lists/*
{copy}
# Cofferdam sets these two to the ids that commands will run as.
ARG AGENT_UID=1000
ARG AGENT_GID=1000
RUN groupadd -o -g $AGENT_GID agent && useradd -o -l -m -u $AGENT_UID -g $AGENT_GID agent
ENV HOME={home}
USER agent
