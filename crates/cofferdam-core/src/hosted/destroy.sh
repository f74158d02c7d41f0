# shellcheck shell=sh
end_processes && delete_folder
