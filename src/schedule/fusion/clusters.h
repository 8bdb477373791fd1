/// The two edits of a schedule's list of clusters. Both keep it in step with the pipeline.
#pragma once

#include <vector>

#include "schedule/schedule.h"

namespace frit::schedule {

/// Gives each stage that is in no cluster one of its own. None may lie between two members of one.
void cluster_new_stages(Schedule& schedule);

/// Replaces the clusters, and puts the pipeline's stages in the order of their members.
void set_clusters(Schedule& schedule, std::vector<Cluster> clusters);

}  // namespace frit::schedule
