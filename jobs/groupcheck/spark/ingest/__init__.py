"""From users' files to checked records, links and groups. The file readers themselves are in groupcheck.inputs."""
