// Holds two round INMP441 boards with their sound holes 21.5 mm apart. Millimetres.
// Print it as it lies, front face down; it needs no supports.
// openscad -o mount.stl mount.scad

spacing = 21.5;
board_diameter = 14;  // measure yours: makers differ
clearance = 0.3;
pocket_depth = 2.5;
face = 0.8;           // thin, so that the sound holes do not resonate in the speech band
sound_hole = 2.5;
pin_rows = 7.62;      // between the two rows of solder joints
wall = 2;
screw_hole = 4.2;     // an M3 screw in a rubber sleeve
$fn = 64;

pocket = board_diameter + 2 * clearance;
height = face + pocket_depth;
screw_x = spacing / 2 + pocket / 2 + wall + screw_hole / 2 + 1.5;

assert(spacing >= pocket + 1, "the boards would touch");

module both(x) for (side = [-1, 1]) translate([side * x, 0, 0]) children();

difference() {
    linear_extrude(height) hull() {
        both(spacing / 2) circle(d = pocket + 2 * wall);
        both(screw_x) circle(d = screw_hole + 2 * wall + 1);
    }
    both(spacing / 2) {
        translate([0, 0, face]) cylinder(d = pocket, h = height);
        translate([0, 0, -1]) cylinder(d = sound_hole, h = height);
        // Slots for the solder joints, so that the board lies flat against the face.
        for (row = [-1, 1]) translate([0, row * pin_rows / 2, 0]) cube([7.6, 2.2, 3 * face], center = true);
    }
    both(screw_x) translate([0, 0, -1]) cylinder(d = screw_hole, h = height + 2);

    // The pockets face the robot. Seen from behind, the second microphone (channel 1) is on the left.
    for (label = [["1", -1], ["0", 1]])
        translate([label[1] * 2.6, 6.4, height - 0.6])
            linear_extrude(1) text(label[0], size = 3.6, halign = "center", valign = "center");
}
